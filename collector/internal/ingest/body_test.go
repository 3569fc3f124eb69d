package ingest

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
)

func TestOneSenderCannotTakeAllTheRoom(t *testing.T) { synctest.Test(t, oneSenderFloods) }

func oneSenderFloods(t *testing.T) {
	r := newRoom()
	var seats []*seat
	for s, failure := r.enter("flood"); failure == nil; s, failure = r.enter("flood") {
		seats = append(seats, s)
	}
	other, failure := r.enter("quiet")
	if len(seats) != mostOfOne || failure != nil {
		t.Fatalf("it took %d seats, and another sender gets %v", len(seats), failure)
	}
	if first, second, others := seats[0].enlarge(t.Context()), seats[1].enlarge(t.Context()), other.enlarge(t.Context()); first != nil || second == nil || others != nil {
		t.Errorf("its large bodies get %v and %v, and another's %v", first, second, others)
	}
	go seats[0].leave()
	if failure := seats[1].enlarge(t.Context()); failure != nil {
		t.Errorf("one that waits for its turn gets %v", failure)
	}
	synctest.Wait()
	for _, s := range append(seats[1:], other) {
		s.leave()
	}
	if r.all+len(r.bySender)+len(r.large) > 0 {
		t.Errorf("%+v is left", r)
	}
}

func FuzzFraming(f *testing.F) {
	f.Add([]byte{0, 0, 0, 0, 2, 1, 2}, "")
	f.Add([]byte("\x01\x00\x00\x00\x17\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff\x01\x00\x00\xff\xff\x00\x00\x00\x00\x00\x00\x00\x00"), "gzip")
	f.Add([]byte("\x01\x00\x00\x00\x09\x28\xb5\x2f\xfd\x20\x00\x01\x00\x00"), "zstd")
	f.Fuzz(func(t *testing.T, body []byte, encoding string) {
		request := httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body))
		request.Header = http.Header{"Content-Type": {"application/grpc"}, "Grpc-Encoding": {encoding}}
		s, _ := newRoom().enter("")
		defer s.leave()
		if got, failure := (overGRPC{}).read(request, s); len(got.Body) > MaxBody || failure != nil && failure.Status/100 != 4 {
			t.Errorf("%d bytes, and %v", len(got.Body), failure)
		}
	})
}
