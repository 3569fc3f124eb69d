package transport

import (
	"context"
	"net"

	"github.com/mdlayher/vsock"
)

func dialVsock(ctx context.Context, cid, port uint32) (net.Conn, error) {
	conn, err := vsock.DialContext(ctx, cid, port, nil)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func listenVsock(cid, port uint32) (net.Listener, error) {
	listener, err := vsock.ListenContextID(cid, port, nil)
	if err != nil {
		return nil, err
	}
	return listener, nil
}
