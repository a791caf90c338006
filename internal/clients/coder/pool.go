package coderdb

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

const (
	// MaxConnections is the most that are open to one address. A server counts
	// a closed one for a moment longer, so it may see one more.
	MaxConnections = 3

	idleTimeout = 10 * time.Second
	// A session outlives a changed password or DNS record. This bounds how long.
	maxLifetime = time.Minute
)

// A Client runs transactions in any number of databases. The zero value is
// ready for use.
//
// pgxpool keeps a pool for each set of credentials. A Client keeps one for each
// address, so that many configs for one database share the limit, and hands out
// a session only for the credentials that opened it.
type Client struct {
	// Namespace is the provider's own. Its Services are never taken for another namespace's.
	Namespace string
	// LookupHost returns the addresses of a name. If it is nil, the system's resolver does.
	LookupHost func(ctx context.Context, name string) ([]string, error)

	mu    sync.Mutex
	pools map[string]*pool
	// passedChecks has the access checks that passed within checkMemory.
	passedChecks sync.Map
	// auditRefusals says, for each coder.ConnectionKey whose last audit entries were refused, why.
	auditRefusals sync.Map
	// awsByRegion has an aws.CredentialsProvider for each region in use.
	awsByRegion sync.Map
}

type pool struct {
	// busy has an element for each session in use or being opened.
	busy chan struct{}
	// users counts those who hold a session or wait for one.
	users int
	idle  []*session
}

type session struct {
	*pgx.Conn

	key    coder.ConnectionKey
	opened time.Time
	expiry *time.Timer
	// authority is as in coder.Identity.
	authority string
	// isPrepared is set once the session has prepared frequentSQL.
	isPrepared bool
}

// withSession calls use with a session, and tells it whether the session has
// been used before.
func (c *Client) withSession(ctx context.Context, conn coder.Connection, use func(s *session, reused bool) error) error {
	address, key := conn.PoolName(), conn.Key()
	p := c.acquirePool(address)
	defer c.releasePool(address, p)
	select {
	case p.busy <- struct{}{}:
	case <-ctx.Done():
		return problem.New(problem.DatabaseBusy, "all of the provider's %d sessions with the database at %s stayed in use; look for locks or load there", MaxConnections, conn)
	}

	s, surplus := c.takeIdle(p, key)
	if surplus != nil {
		closeSession(surplus.Conn)
	}
	reused := s != nil
	defer func() { c.releaseSession(address, p, s) }()
	if !reused {
		opened, err := c.dial(ctx, conn)
		if err != nil {
			return err
		}
		s = &session{Conn: opened, key: key, opened: time.Now(), authority: authorityOf(opened, conn)}
	}
	return use(s, reused)
}

func (c *Client) acquirePool(address string) *pool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pools == nil {
		c.pools = map[string]*pool{}
	}
	p := c.pools[address]
	if p == nil {
		p = &pool{busy: make(chan struct{}, MaxConnections)}
		c.pools[address] = p
	}
	p.users++
	return p
}

func (c *Client) releasePool(address string, p *pool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p.users--
	if p.users == 0 && len(p.idle) == 0 {
		delete(c.pools, address)
	}
}

// takeIdle returns the newest idle session with this key. If there is none and the
// pool is full, it returns an idle session that the caller must close to make room.
func (c *Client) takeIdle(p *pool, key coder.ConnectionKey) (match, surplus *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, s := range slices.Backward(p.idle) {
		if s.key == key {
			return p.take(i), nil
		}
	}
	if len(p.idle)+len(p.busy) > MaxConnections {
		return nil, p.take(0)
	}
	return nil, nil
}

func (p *pool) take(i int) *session {
	s := p.idle[i]
	p.idle = slices.Delete(p.idle, i, i+1)
	s.expiry.Stop()
	return s
}

// releaseSession gives back a slot in the pool, and the session if one was opened.
func (c *Client) releaseSession(address string, p *pool, s *session) {
	if s != nil && (s.IsClosed() || s.PgConn().TxStatus() != 'I' || time.Since(s.opened) > maxLifetime) {
		closeSession(s.Conn)
		s = nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	<-p.busy
	if s != nil {
		s.expiry = time.AfterFunc(idleTimeout, func() { c.closeIdle(address, func(idle *session) bool { return idle == s }) })
		p.idle = append(p.idle, s)
	}
}

func (c *Client) closeIdle(address string, pick func(*session) bool) {
	p := c.acquirePool(address)
	defer c.releasePool(address, p)
	var picked []*session
	c.mu.Lock()
	for i := len(p.idle) - 1; i >= 0; i-- {
		if pick(p.idle[i]) {
			picked = append(picked, p.take(i))
		}
	}
	c.mu.Unlock()
	for _, s := range picked {
		closeSession(s.Conn)
	}
}

// Close closes every idle session.
func (c *Client) Close() {
	c.mu.Lock()
	addresses := slices.Collect(maps.Keys(c.pools))
	c.mu.Unlock()
	for _, address := range addresses {
		c.closeIdle(address, func(*session) bool { return true })
	}
}

func closeSession(s *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	// The socket is closed whether or not the server heard the goodbye.
	_ = s.Close(ctx)
}
