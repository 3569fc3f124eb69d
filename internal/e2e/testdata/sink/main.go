// Command sink appends the OTLP logs that it gets on vsock port 4318 to a file. It is for a guest.
package main

import (
	"compress/gzip"
	"io"
	"log"
	"net/http"
	"os"

	"github.com/mdlayher/vsock"
)

func main() {
	const anyContext = 1<<32 - 1
	listener, err := vsock.ListenContextID(anyContext, 4318, nil)
	if err != nil {
		log.Fatal(err)
	}
	file, err := os.Create(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.Serve(listener, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body := io.Reader(r.Body)
		if r.Header.Get("Content-Encoding") == "gzip" {
			body, _ = gzip.NewReader(body)
		}
		if r.URL.Path == "/v1/logs" {
			_, _ = io.Copy(file, body)
		}
	})))
}
