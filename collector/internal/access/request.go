package access

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/netip"
	"strings"
)

// Peer is what a connection itself says of its other end.
type Peer struct {
	// Sandbox is set if the host knows which one it is. That needs no token, and outranks any.
	Sandbox string
	// Name tells apart those who share the collector's time. It is empty where many may be behind one address.
	Name string
	// WriteOnly means that it came to an address that sandboxes are given, and TCP that a browser could have.
	WriteOnly, TCP bool
}

type peerKey struct{}

// WithPeer returns a connection's context.
func WithPeer(ctx context.Context, peer Peer) context.Context {
	return context.WithValue(ctx, peerKey{}, peer)
}

// PeerOf returns that of a request's connection.
func PeerOf(r *http.Request) Peer {
	peer, _ := r.Context().Value(peerKey{}).(Peer)
	return peer
}

// Refusal is why a request may not do something.
type Refusal struct {
	Status int
	Reason string
}

// Allow returns a request's grant, or why it may not read, or write.
func (t Tokens) Allow(r *http.Request, write bool) (Grant, *Refusal) {
	peer, grant := PeerOf(r), Grant{Read: true, Write: true}
	switch {
	case peer.Sandbox != "":
		grant = Grant{Write: true, Sandbox: peer.Sandbox}
	case t.Any():
		if grant = t.grant(tokenOf(r)); grant == (Grant{}) {
			return grant, &Refusal{http.StatusUnauthorized, "the token is missing or wrong"}
		}
	case peer.TCP && !isLoopbackName(r.Host):
		// A web page can point a name of its own at loopback.
		return Grant{}, &Refusal{http.StatusForbidden, "without tokens, the collector answers only to localhost or a loopback address"}
	}
	switch {
	case write && new(http.CrossOriginProtection).Check(r) != nil:
		return Grant{}, &Refusal{http.StatusForbidden, "another site's page may not write"}
	case write && !grant.Write:
		return Grant{}, &Refusal{http.StatusForbidden, "this token may only read"}
	case !write && (!grant.Read || peer.WriteOnly):
		return Grant{}, &Refusal{http.StatusForbidden, "this token, or this address, is only for writing"}
	}
	return grant, nil
}

func tokenOf(r *http.Request) string {
	if user, password, ok := r.BasicAuth(); ok {
		return cmp.Or(password, user)
	}
	_, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.TrimSpace(bearer)
}

func isLoopbackName(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	address, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}
