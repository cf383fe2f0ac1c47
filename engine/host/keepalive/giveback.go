package keepalive

import (
	"crypto/tls"
	"net"
)

// giveBack has net/http serve conn as if it had just been accepted. It fails if the server is shutting down.
func (s *Server) giveBack(conn net.Conn) bool {
	l := &oneConn{conn: conn, address: conn.LocalAddr()}
	_ = s.Serve(l) // it returns at the second Accept, and serves the connection regardless
	return l.conn == nil
}

// oneConn is a listener that accepts one connection.
type oneConn struct {
	conn    net.Conn
	address net.Addr
}

func (l *oneConn) Accept() (conn net.Conn, _ error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *oneConn) Addr() net.Addr { return l.address }

func (*oneConn) Close() error { return nil }

// rewound is a connection with bytes put back in front of it.
type rewound struct {
	net.Conn
	unread []byte
}

// rewoundTLS shows net/http that the connection is encrypted.
type rewoundTLS struct{ *rewound }

func (c rewoundTLS) ConnectionState() tls.ConnectionState {
	return c.Conn.(*tls.Conn).ConnectionState()
}

func rewind(conn net.Conn, unread []byte) net.Conn {
	if _, encrypted := conn.(*tls.Conn); encrypted {
		return rewoundTLS{&rewound{conn, unread}}
	}
	return &rewound{conn, unread}
}

func (c *rewound) parts() (net.Conn, []byte) { return c.Conn, c.unread }

func (c *rewound) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	if c.unread = c.unread[n:]; len(c.unread) == 0 {
		c.unread = nil // an empty slice would keep the whole buffer for as long as a stream stays open
	}
	return n, nil
}

// CloseWrite lets net/http get a refusal to a client that is still sending.
func (c *rewound) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}
