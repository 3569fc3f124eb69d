package record

import "encoding/json"

// ParseJSON reads a record's first section, and other JSON that is read in bulk. Only the package quickjson sets it, since the agent has no room for a second parser.
var ParseJSON = json.Unmarshal
