package ingest

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sandprof/sandprof/collector/internal/decode"
)

const protobufType, jsonType = "application/x-protobuf", "application/json"

func mediaType(r *http.Request) string {
	media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return media
}

// exportResponse has one form for all four signals.
func exportResponse(result decode.Result) []byte {
	if result.Rejected == 0 {
		return nil
	}
	partial := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), uint64(result.Rejected))
	partial = protowire.AppendString(protowire.AppendTag(partial, 2, protowire.BytesType), strings.ToValidUTF8(result.Reason, "?"))
	return protowire.AppendBytes(protowire.AppendTag(nil, 1, protowire.BytesType), partial)
}

func (f *Error) rpcStatus() *status.Status {
	code := map[int]codes.Code{
		http.StatusUnauthorized: codes.Unauthenticated, http.StatusForbidden: codes.PermissionDenied, http.StatusServiceUnavailable: codes.Unavailable,
		http.StatusRequestEntityTooLarge: codes.ResourceExhausted, http.StatusTooManyRequests: codes.ResourceExhausted,
	}[f.Status]
	if code == codes.OK {
		code = codes.InvalidArgument
	}
	s := &status.Status{Code: int32(code), Message: strings.ToValidUTF8(f.Reason, "?")}
	if detail, err := anypb.New(&errdetails.RetryInfo{RetryDelay: durationpb.New(f.RetryAfter)}); err == nil && f.RetryAfter > 0 {
		s.Details = append(s.Details, detail)
	}
	return s
}

func (f *Error) writeHeader(w http.ResponseWriter) {
	if f.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int((f.RetryAfter+time.Second-1)/time.Second)))
	}
	w.WriteHeader(f.Status)
}

// overHTTP is OTLP/HTTP. rejected is the signal's name, in JSON, for what a partial success counts.
type overHTTP struct{ rejected string }

func (overHTTP) read(r *http.Request, s *seat) (decode.Request, *Error) {
	media := mediaType(r)
	if media != protobufType && media != jsonType {
		return decode.Request{}, &Error{Status: http.StatusUnsupportedMediaType, Reason: "Content-Type must be " + protobufType + " or " + jsonType}
	}
	body, failure := s.read(r.Context(), r.Body, r.Header.Get("Content-Encoding"))
	return decode.Request{Body: body, JSON: media == jsonType}, failure
}

// answer ignores errors, as do the others: the messages are valid, and a client that has gone sends again.
func (p overHTTP) answer(w http.ResponseWriter, r *http.Request, result decode.Result, failure *Error) {
	body, fields := exportResponse(result), map[string]any{}
	if failure != nil {
		body, _ = proto.Marshal(failure.rpcStatus())
		fields["code"], fields["message"] = failure.rpcStatus().Code, failure.Reason
	} else if result.Rejected > 0 {
		fields["partialSuccess"] = map[string]string{p.rejected: strconv.FormatInt(result.Rejected, 10), "errorMessage": result.Reason}
	}
	if w.Header().Set("Content-Type", protobufType); mediaType(r) == jsonType {
		w.Header().Set("Content-Type", jsonType)
		body, _ = json.Marshal(fields)
	}
	if failure != nil {
		failure.writeHeader(w)
	}
	_, _ = w.Write(body)
}

// overGRPC is one unary call. It shares the port, the limits and the bounded decoders of the other routes, which grpc-go's server could not.
type overGRPC struct{}

func (overGRPC) read(r *http.Request, s *seat) (decode.Request, *Error) {
	var prefix [5]byte
	if _, err := io.ReadFull(r.Body, prefix[:]); err != nil || !strings.HasPrefix(mediaType(r), "application/grpc") || prefix[0] > 1 {
		return decode.Request{}, &Error{Status: http.StatusBadRequest, Reason: "the request is no gRPC message"}
	}
	message, encoding := &io.LimitedReader{R: r.Body, N: int64(binary.BigEndian.Uint32(prefix[1:]))}, ""
	if message.N > MaxBody {
		return decode.Request{}, errTooLarge
	} else if prefix[0] == 1 {
		encoding = r.Header.Get("Grpc-Encoding")
	}
	body, failure := s.read(r.Context(), message, encoding)
	if failure == nil && message.N > 0 {
		failure = unreadable(io.ErrUnexpectedEOF)
	}
	return decode.Request{Body: body}, failure
}

func (overGRPC) answer(w http.ResponseWriter, _ *http.Request, result decode.Result, failure *Error) {
	header := w.Header()
	header.Set("Content-Type", "application/grpc")
	header.Set("Grpc-Accept-Encoding", "gzip,zstd")
	if failure != nil {
		s := failure.rpcStatus()
		details, _ := proto.Marshal(s)
		header.Set("Grpc-Status", strconv.Itoa(int(s.Code)))
		header.Set("Grpc-Message", url.PathEscape(s.Message))
		header.Set("Grpc-Status-Details-Bin", base64.RawStdEncoding.EncodeToString(details))
		return
	}
	response := exportResponse(result)
	header.Set(http.TrailerPrefix+"Grpc-Status", "0")
	_, _ = w.Write(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(response))), response...))
	// Or net/http would add a Content-Length, at which some clients stop before the trailers.
	_ = http.NewResponseController(w).Flush()
}

// pyroscope has no partial success. Its clients send heap profiles unasked, and would log an error for each.
type pyroscope struct{}

func (pyroscope) read(r *http.Request, s *seat) (decode.Request, *Error) {
	body, failure := s.read(r.Context(), r.Body, r.Header.Get("Content-Encoding"))
	return decode.Request{Body: body}, failure
}

func (pyroscope) answer(w http.ResponseWriter, _ *http.Request, result decode.Result, failure *Error) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if failure != nil {
		failure.writeHeader(w)
		result.Reason = failure.Reason
	}
	_, _ = io.WriteString(w, result.Reason)
}
