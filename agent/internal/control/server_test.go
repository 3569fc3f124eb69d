package control

import (
	"crypto/rand"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"
)

type fixture struct {
	*Server
	t       *testing.T
	address string
	last    *Client
}

func listen(t *testing.T) *fixture {
	address := "@sandprof-test/" + rand.Text()
	server, err := Listen(address)
	if err != nil {
		t.Fatal(err)
	}
	return &fixture{Server: server, t: t, address: address}
}

func (f *fixture) dial(text string) *net.UnixConn {
	link, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: f.address})
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = link.Close() })
	_, _ = io.WriteString(link, text)
	return link
}

func (f *fixture) want(want ...string) {
	f.t.Helper()
	var got []string
	for more := true; more; {
		more = f.Receive(func(c *Client, line []byte) { got, f.last = append(got, string(line)), c })
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("the lines are %.80q, want %.80q", got, want)
	}
}

func TestLinesArriveWholeHoweverTheyAreCut(t *testing.T) {
	f := listen(t)
	link := f.dial("one\r\n\ntw")
	f.want("one")
	long := strings.Repeat("x", 3*readSize)
	_, _ = io.WriteString(link, "o\n"+long+"\nthree\nlast")
	f.want("two", long[:LongestLine+1], "three")
	_ = link.CloseWrite()
	f.want("last")
	if len(f.clients) != 0 {
		t.Error("the connection is still held")
	}
}

func TestAClientThatHasHungUpStillGetsItsAnswer(t *testing.T) {
	f := listen(t)
	link := f.dial("question\n")
	f.want("question")
	f.last.Owe()
	_ = link.CloseWrite()
	f.want()
	f.last.Answer(errors.New("two\nlines"))
	if answer, _ := io.ReadAll(link); string(answer) != "error two lines\n" {
		t.Errorf("the answer is %q", answer)
	}
}

func TestAMutedClientIsReadButDoesNotRing(t *testing.T) {
	f := listen(t)
	link := f.dial("first\n")
	f.want("first")
	f.last.Mute()
	_, _ = io.WriteString(link, "second\n")
	if len(f.Ready()) != 0 {
		t.Error("it rang")
	}
	f.want("second")
	f.want()
	_, _ = io.WriteString(link, "third\n")
	if f.Muted() || len(f.Ready()) != 1 {
		t.Error("it is still muted after falling silent")
	}
}

func TestTheLongestSilentMakesRoom(t *testing.T) {
	f := listen(t)
	first := f.dial("hello\n")
	f.want("hello")
	for range maxClients {
		f.dial("hello\n")
		f.want("hello")
	}
	if _, err := io.WriteString(first, "again\n"); err == nil || len(f.clients) != maxClients {
		t.Errorf("%d are held, and the first could write: %v", len(f.clients), err)
	}
}

func TestCallGivesUp(t *testing.T) {
	f := listen(t)
	if err := Call(f.address, "unread", time.Millisecond); !errors.Is(err, ErrNoAnswer) {
		t.Errorf("with an agent that is stuck: %v", err)
	}
	if err := Call(f.address+"x", "unread", time.Minute); !errors.Is(err, ErrNoAgent) {
		t.Errorf("with no agent: %v", err)
	}
}
