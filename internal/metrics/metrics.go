// Package metrics has the provider's own Prometheus metrics.
package metrics

import (
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("provider_coder_"+name, help, labels, nil)
}

var (
	expiry      = describe("token_expiry_timestamp_seconds", "When the first of the tokens that an OperatorToken has published expires.", "namespace", "name")
	renewal     = describe("token_renewal_timestamp_seconds", "When that token is due to be replaced.", "namespace", "name")
	holdAge     = describe("token_oldest_hold_age_seconds", "For how long holds have kept a replaced token past its overlap.", "namespace", "name")
	inUse       = describe("token_replaced_in_use", "1 if a replaced token is still used in the second half of its overlap.", "namespace", "name")
	pending     = describe("token_revocations_pending", "Tokens that should be revoked and are not confirmed to be.", "namespace", "name")
	mints       = describe("token_mints_total", "Tokens minted.", "namespace", "name", "cause")
	revocations = describe("token_revocations_total", "Rows revoked. There is no label for the resource, since its series would go with it.", "cause")
	reachable   = describe("database_reachable", "Whether a config's Coder database could be read at the last look.", "kind", "namespace", "name")
	validKeys   = describe("keys", "Valid keys of the provider's users in a config's database.", "kind", "namespace", "name", "deployment", "state")
	unhealthy   = describe("resource_unhealthy", "1 for each resource that has a problem. A healthy resource has no series.", "kind", "namespace", "name", "reason")
	running     = describe("running", "1 in the process that runs the controllers, and 0 in a standby.")
)

// Metrics is a collector whose series go away with their resources. The zero
// value is not ready for use.
type Metrics struct {
	mu          sync.Mutex
	tokens      map[types.NamespacedName]*tokenSeries
	mintCauses  map[string]bool
	revocations map[string]float64
	reachable   map[Resource]bool
	keys        map[Resource]Keys
	unhealthy   map[Resource]string
	// unattended counts the pending revocations that no OperatorToken reports.
	unattended map[types.NamespacedName]Unattended
	running    bool
}

// Unattended are the keys that the collector cannot revoke for a resource that is gone, or for a config.
type Unattended struct {
	Token   types.NamespacedName
	Pending int
}

// TokenState is the state of one OperatorToken. A time that is zero has no series.
type TokenState struct {
	ExpiresAt, RenewsAt time.Time
	// HeldSince is when the overlap of the oldest held token ended.
	HeldSince time.Time
	Pending   int
	// IsReplacedInUse is set if a reader is going to fail when an overlap ends.
	IsReplacedInUse bool
}

// Keys are what a config last saw in its database.
type Keys struct {
	DeploymentID string
	ByState      map[string]int64
}

type tokenSeries struct {
	TokenState

	// mints has only the causes that have occurred. Collect adds the zeros.
	mints map[string]float64
}

// Resource names a resource of any kind.
type Resource struct {
	types.NamespacedName

	Kind string
}

// New returns Metrics with no series.
func New() *Metrics {
	return &Metrics{
		tokens: map[types.NamespacedName]*tokenSeries{}, mintCauses: map[string]bool{}, revocations: map[string]float64{},
		reachable: map[Resource]bool{}, keys: map[Resource]Keys{}, unhealthy: map[Resource]string{}, unattended: map[types.NamespacedName]Unattended{},
	}
}

func (m *Metrics) change(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}

func (m *Metrics) token(name types.NamespacedName) *tokenSeries {
	if m.tokens[name] == nil {
		m.tokens[name] = &tokenSeries{mints: map[string]float64{}}
	}
	return m.tokens[name]
}

// UpdateToken changes the state of an OperatorToken.
func (m *Metrics) UpdateToken(name types.NamespacedName, update func(*TokenState)) {
	m.change(func() { update(&m.token(name).TokenState) })
}

// DeclareMintCause gives every OperatorToken a series for a cause. Prometheus sees
// the first mint as an increase only if the series was at 0 before.
func (m *Metrics) DeclareMintCause(cause string) { m.change(func() { m.mintCauses[cause] = true }) }

// DeclareRevocationCause starts the series of a cause at 0, unless it has been counted.
func (m *Metrics) DeclareRevocationCause(cause string) {
	m.change(func() { m.revocations[cause] += 0 })
}

// Minted counts a mint.
func (m *Metrics) Minted(name types.NamespacedName, cause string) {
	m.DeclareMintCause(cause)
	m.change(func() { m.token(name).mints[cause]++ })
}

// Revoked counts a revocation.
func (m *Metrics) Revoked(cause string) { m.change(func() { m.revocations[cause]++ }) }

// ForgetToken removes the series of an OperatorToken.
func (m *Metrics) ForgetToken(name types.NamespacedName) { m.change(func() { delete(m.tokens, name) }) }

// SetReachable notes whether a config's database could be read.
func (m *Metrics) SetReachable(c Resource, ok bool) { m.change(func() { m.reachable[c] = ok }) }

// SetKeys notes the keys in a config's database.
func (m *Metrics) SetKeys(c Resource, keys Keys) { m.change(func() { m.keys[c] = keys }) }

// ForgetConfig removes the series of a config.
func (m *Metrics) ForgetConfig(c Resource) {
	m.change(func() {
		delete(m.reachable, c)
		delete(m.keys, c)
	})
}

// SetUnhealthy notes the reason of a resource's problem, which is "" if it has none.
func (m *Metrics) SetUnhealthy(r Resource, reason string) {
	m.change(func() {
		delete(m.unhealthy, r)
		if reason != "" {
			m.unhealthy[r] = reason
		}
	})
}

// SetUnattended notes what the collector could not revoke for a record or a config.
func (m *Metrics) SetUnattended(record types.NamespacedName, u Unattended) {
	m.change(func() {
		delete(m.unattended, record)
		if u.Pending > 0 {
			m.unattended[record] = u
		}
	})
}

// SetRunning notes that this process has started its controllers.
func (m *Metrics) SetRunning() { m.change(func() { m.running = true }) }

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(to chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{expiry, renewal, holdAge, inUse, pending, mints, revocations, reachable, validKeys, unhealthy, running} {
		to <- d
	}
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(to chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		to <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	pendingByName := map[types.NamespacedName]int{}
	for _, u := range m.unattended {
		pendingByName[u.Token] += u.Pending
	}
	for name, t := range m.tokens {
		// A resource that is being deleted counts the same tokens as its record does.
		pendingByName[name] = max(pendingByName[name], t.Pending)
		if !t.ExpiresAt.IsZero() {
			gauge(expiry, float64(t.ExpiresAt.Unix()), name.Namespace, name.Name)
			gauge(renewal, float64(t.RenewsAt.Unix()), name.Namespace, name.Name)
		}
		var held time.Duration
		if !t.HeldSince.IsZero() {
			held = max(0, time.Since(t.HeldSince))
		}
		gauge(holdAge, held.Seconds(), name.Namespace, name.Name)
		gauge(inUse, oneIf(t.IsReplacedInUse), name.Namespace, name.Name)
		for cause := range m.mintCauses {
			to <- prometheus.MustNewConstMetric(mints, prometheus.CounterValue, t.mints[cause], name.Namespace, name.Name, cause)
		}
	}
	for name, n := range pendingByName {
		gauge(pending, float64(n), name.Namespace, name.Name)
	}
	for cause, n := range m.revocations {
		to <- prometheus.MustNewConstMetric(revocations, prometheus.CounterValue, n, cause)
	}
	for r, ok := range m.reachable {
		gauge(reachable, oneIf(ok), r.Kind, r.Namespace, r.Name)
	}
	for r, keys := range m.keys {
		for state, n := range keys.ByState {
			gauge(validKeys, float64(n), r.Kind, r.Namespace, r.Name, strings.ToValidUTF8(keys.DeploymentID, ""), state)
		}
	}
	for r, reason := range m.unhealthy {
		gauge(unhealthy, 1, r.Kind, r.Namespace, r.Name, reason)
	}
	gauge(running, oneIf(m.running))
}

func oneIf(ok bool) float64 {
	if ok {
		return 1
	}
	return 0
}
