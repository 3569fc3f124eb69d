package rig

import "net/http"

// Client gives up on a server after Patience.
var Client = &http.Client{Timeout: Patience}
