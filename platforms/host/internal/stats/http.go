package stats

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"strconv"

	"github.com/sandprof/sandprof/platforms/host/internal/machine"
)

type statusError int

func (e statusError) Error() string { return "it answered with status " + strconv.Itoa(int(e)) }

// get makes one request on a connection of its own, since Firecracker's server allows only a few.
func get(socket machine.Place, path string, read func(io.Reader) error) error {
	connection, err := socket.Dial(patience)
	if err != nil {
		return err
	}
	defer connection.Close()
	if _, err := io.WriteString(connection, "GET "+path+" HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n"); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(connection, largestAnswer)), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return statusError(response.StatusCode)
	}
	return read(response.Body)
}

func getJSON(socket machine.Place, path string, value any) error {
	return get(socket, path, func(body io.Reader) error { return json.NewDecoder(body).Decode(value) })
}
