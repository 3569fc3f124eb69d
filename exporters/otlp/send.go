package otlp

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sandprof/sandprof/internal/protofield"
	"github.com/sandprof/sandprof/internal/routes"
	"github.com/sandprof/sandprof/internal/transport"
)

const (
	protobufType = "application/x-protobuf"
	// A gRPC message follows a byte that says whether it is compressed, and its length.
	grpcPrefix = 5
	// leastZipped is the size below which a compressor's megabyte of tables is not worth it.
	leastZipped = 512
)

// send makes one request, and reports whether the server wants only records.
func (r *route) send(ctx context.Context, request proto.Message, z *zipper) (onlyRecords bool, err error) {
	body, err := proto.Marshal(request)
	if err != nil {
		return false, fmt.Errorf("encoding %s: %w", r.name, err)
	}
	zipped := r.gzip && len(body) >= leastZipped
	if zipped {
		body = z.zip(body)
	}
	headers, read := http.Header{"Content-Type": {protobufType}}, r.readHTTP
	switch {
	case r.grpc:
		headers, read = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}, r.readGRPC
		prefix := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body))) //nolint:gosec // a window is a few MiB at most
		if body = append(prefix, body...); zipped {
			body[0], headers["Grpc-Encoding"] = 1, []string{"gzip"}
		}
	case zipped:
		headers.Set("Content-Encoding", "gzip")
	}
	answer, err := r.client.Post(ctx, r.endpoint, headers, body)
	if err != nil {
		return false, err
	}
	response, failure := read(answer)
	if failure == nil {
		failure = r.readPartialSuccess(response)
	}
	if failure == nil {
		return answer.Header.Get(routes.WantsHeader) == "records", nil
	}
	if failure.Unserved {
		failure.Cause += " for " + r.name
		failure.Advice += ", or leave " + r.name + " out of --signals"
	}
	return false, failure
}

// zipper keeps its tables from one request to the next.
type zipper struct{ out *gzip.Writer }

func (z *zipper) zip(data []byte) []byte {
	var zipped bytes.Buffer
	if z.out == nil {
		z.out = gzip.NewWriter(nil)
	}
	z.out.Reset(&zipped)
	_, _ = z.out.Write(data) // a buffer takes all
	_ = z.out.Close()
	return zipped.Bytes()
}

func (r *route) readHTTP(answer *transport.Answer) ([]byte, *transport.Error) {
	const statusMessage = 2
	contentType := answer.Header.Get("Content-Type")
	isProtobuf := strings.Contains(contentType, "protobuf")
	switch {
	case answer.Status/100 != 2 && isProtobuf:
		return nil, r.client.Status(answer.Status, answer.Header, string(protofield.Get(answer.Body, statusMessage).Data))
	case answer.Status/100 != 2:
		return nil, r.client.Status(answer.Status, answer.Header, string(answer.Body))
	case strings.HasPrefix(contentType, "text/html"):
		return nil, r.client.Refused("it answered with a web page", "check the endpoint's port and path, and any proxy on the way")
	case isProtobuf:
		return answer.Body, nil
	}
	return nil, nil
}

var grpcCodes = strings.Fields(`OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS PERMISSION_DENIED
	RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED`)

func (r *route) readGRPC(answer *transport.Answer) ([]byte, *transport.Error) {
	trailer := answer.Trailer
	if answer.Header.Get("Grpc-Status") != "" {
		trailer = answer.Header // an answer without a message
	}
	code, err := strconv.Atoi(trailer.Get("Grpc-Status"))
	switch {
	case err != nil && answer.Status != http.StatusOK:
		return nil, r.client.Status(answer.Status, answer.Header, "")
	case err != nil || code < 0 || code >= len(grpcCodes):
		return nil, r.client.Refused("its answer is not gRPC", "check the port and --protocol")
	case code == 0:
		return grpcMessage(answer.Body), nil
	}
	message, _ := url.PathUnescape(trailer.Get("Grpc-Message"))
	delay, hasDelay := retryDelay(trailer.Get("Grpc-Status-Details-Bin"))
	// The same advice holds as for the nearest HTTP status.
	like := http.StatusBadRequest
	switch grpcCodes[code] {
	case "CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS":
		like = http.StatusServiceUnavailable
	case "RESOURCE_EXHAUSTED":
		like = map[bool]int{true: http.StatusTooManyRequests, false: http.StatusRequestEntityTooLarge}[hasDelay]
	case "UNAUTHENTICATED", "PERMISSION_DENIED":
		like = http.StatusUnauthorized
	case "UNIMPLEMENTED":
		like = http.StatusNotFound
	}
	failure := r.client.Status(like, nil, "")
	failure.Cause = r.client.Refused(strings.TrimSuffix("it answered "+grpcCodes[code]+" ("+message+")", " ()"), "").Cause
	failure.RetryAfter = delay
	return nil, failure
}

func grpcMessage(body []byte) []byte {
	const mostBytes = 64 << 10
	if len(body) < grpcPrefix {
		return nil
	}
	if body[0] == 0 {
		return body[grpcPrefix:]
	}
	zipped, err := gzip.NewReader(bytes.NewReader(body[grpcPrefix:]))
	if err != nil {
		return nil
	}
	message, _ := io.ReadAll(io.LimitReader(zipped, mostBytes))
	return message
}

// retryDelay finds a google.rpc.RetryInfo among the details of a google.rpc.Status.
func retryDelay(header string) (delay time.Duration, ok bool) {
	const details, typeURL, value, retryDelay, seconds, nanoseconds = 3, 1, 2, 1, 1, 2
	status, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(header, "="))
	for _, detail := range protofield.All(status, details) {
		if bytes.HasSuffix(protofield.Get(detail.Data, typeURL).Data, []byte("google.rpc.RetryInfo")) {
			length := protofield.Get(protofield.Get(detail.Data, value).Data, retryDelay).Data
			return time.Duration(min(protofield.Get(length, seconds).Number, 1<<31))*time.Second + time.Duration(min(protofield.Get(length, nanoseconds).Number, 1e9)), true
		}
	}
	return 0, false
}

// readPartialSuccess serves all four signals, whose responses have one form. A message without a count is only a warning.
func (r *route) readPartialSuccess(response []byte) *transport.Error {
	const partialSuccess, rejected, message = 1, 1, 2
	partial := protofield.Get(response, partialSuccess).Data
	if count := protofield.Get(partial, rejected).Number; count > 0 {
		return r.client.Refused(fmt.Sprintf("it rejected %d of the %s sent (%s)", count, r.name, protofield.Get(partial, message).Data), "see the server's log")
	}
	return nil
}
