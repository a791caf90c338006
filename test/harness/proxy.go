package harness

import (
	"encoding/binary"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

// A Fault is what happens to one request.
type Fault int

// The faults.
const (
	// Pass lets the request through.
	Pass Fault = iota
	// Refuse fails it before it has any effect.
	Refuse
	// LoseAnswer lets it take effect, and fails it all the same.
	LoseAnswer
)

// A Proxy stands between the provider and PostgreSQL, under a URL that stays the
// same wherever it leads. It offers no TLS.
type Proxy struct {
	URL string

	mu sync.Mutex
	// database is "" while the proxy is down.
	database   string
	hang       bool
	hook       func(sql string) Fault
	delay      time.Duration
	loginDelay time.Duration
	conns      map[net.Conn]struct{}
	accepted   int
}

// Proxy returns a Proxy that leads to a database. It leads there again when the test ends.
func (w *World) Proxy(db *Database) *Proxy {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	u := must(url.Parse(URLOf("proxied")))
	server := u.Host
	u.Host = l.Addr().String()
	p := &Proxy{URL: u.String(), database: db.Name, conns: map[net.Conn]struct{}{}}
	go func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			go p.serve(c, server)
		}
	}()
	w.Cleanup(func() {
		p.Intercept(nil)
		p.PointTo(db)
	})
	w.Defer(func() {
		l.Close()
		p.Down()
	})
	return p
}

// PointTo cuts every session, and leads new ones to a database.
func (p *Proxy) PointTo(db *Database) { p.set(db.Name, false) }

// Down cuts every session, and each new one at once.
func (p *Proxy) Down() { p.set("", false) }

// Hang cuts every session, and leaves new ones without an answer.
func (p *Proxy) Hang() { p.set("", true) }

func (p *Proxy) set(database string, hang bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.database, p.hang = database, hang
	for c := range p.conns {
		c.Close()
	}
}

// Intercept has hook decide the fate of each statement. The COMMIT of a
// transaction that wrote is shown with those writes after it, as in "COMMIT INSERT api_keys".
func (p *Proxy) Intercept(hook func(sql string) Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hook = hook
}

// Delay makes each round trip of new sessions take this much longer.
func (p *Proxy) Delay(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = d
}

// DelayLogins makes each new session wait this long before its login begins.
func (p *Proxy) DelayLogins(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.loginDelay = d
}

// Connections returns how many sessions are open, and how many were ever accepted.
func (p *Proxy) Connections() (open, accepted int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.conns), p.accepted
}

func (p *Proxy) serve(c net.Conn, server string) {
	p.mu.Lock()
	database, hang, delay, loginDelay := p.database, p.hang, p.delay, p.loginDelay
	p.conns[c], p.accepted = struct{}{}, p.accepted+1
	p.mu.Unlock()
	defer func() {
		c.Close()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.conns, c)
	}()
	if hang {
		_, _ = io.Copy(io.Discard, c) // Until either side gives up.
	}
	if database == "" {
		return
	}
	time.Sleep(loginDelay)
	message, err := pgproto3.NewBackend(c, c).ReceiveStartupMessage()
	startup, ok := message.(*pgproto3.StartupMessage)
	if err != nil || !ok {
		return
	}
	s, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	defer s.Close()
	startup.Parameters["database"] = database
	if _, err := s.Write(must(startup.Encode(nil))); err != nil {
		return
	}
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		copyLate(c, s, delay)
		c.Close()
	}()
	if p.forward(c, s) == LoseAnswer {
		<-answered
	}
}

// copyLate passes on what the server sends, each part after a delay, until either side is cut.
func copyLate(to io.Writer, from io.Reader, delay time.Duration) {
	type part struct {
		data []byte
		due  time.Time
	}
	parts := make(chan part, 1024)
	go func() {
		defer close(parts)
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			parts <- part{slices.Clone(buffer[:n]), time.Now().Add(delay)}
			if err != nil {
				return
			}
		}
	}()
	for p := range parts {
		time.Sleep(time.Until(p.due))
		if _, err := to.Write(p.data); err != nil {
			return
		}
	}
}

// forward copies the client's messages until there is a fault.
func (p *Proxy) forward(c, s net.Conn) Fault {
	var writes []string
	for {
		message := make([]byte, 5)
		if _, err := io.ReadFull(c, message); err != nil {
			return Refuse
		}
		message = append(message, make([]byte, binary.BigEndian.Uint32(message[1:])-4)...)
		if _, err := io.ReadFull(c, message[5:]); err != nil {
			return Refuse
		}
		fault := Pass
		if sql := statement(message); sql != "" {
			switch words := strings.Fields(sql); words[0] {
			case "BEGIN":
				writes = nil
			case "INSERT", "DELETE":
				writes = append(writes, words[0]+" "+words[2])
			case "COMMIT":
				sql = strings.Join(append([]string{sql}, writes...), " ")
			}
			fault = p.judge(sql)
		}
		if fault != Pass {
			c.Close()
		}
		if fault == Refuse {
			return fault
		}
		if _, err := s.Write(message); err != nil {
			return Refuse
		}
		if fault == LoseAnswer {
			// A statement of the extended protocol gets no answer without a Sync.
			_, _ = s.Write(must((&pgproto3.Sync{}).Encode(nil)))
			return fault
		}
	}
}

func (p *Proxy) judge(sql string) Fault {
	p.mu.Lock()
	hook := p.hook
	p.mu.Unlock()
	if hook == nil {
		return Pass
	}
	return hook(sql)
}

// statement returns the SQL in a Query or Parse message, or "".
func statement(message []byte) string {
	switch fields := strings.Split(string(message[5:]), "\x00"); message[0] {
	case 'Q':
		return strings.TrimSpace(fields[0])
	case 'P':
		return strings.TrimSpace(fields[1])
	}
	return ""
}
