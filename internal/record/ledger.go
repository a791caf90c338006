package record

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// The ledger remembers what was revoked or left after its record is gone, so that a restored
// dump cannot bring a key back. It has no password and no address. So it holds up no
// uninstall, and any config that sees such a key acts on it through its own credentials.
//
// That keeps tenants apart, because nobody can make an entry about another's key. An entry
// goes by the UID of one's own resource, or by a hash that only the real database shows.

// A Memory is one entry of the ledger. The JSON names are stored, and cannot change.
type Memory struct {
	// Name is unique in a namespace's ledger, and says what kind of entry this is.
	Name string `json:"-"`
	// Resource is the one that the entry is about. It has at least the ledger's namespace.
	Resource Resource `json:"-"`
	// ResourceName and ExchangeUID store those of Resource.
	ResourceName string `json:"resource,omitempty"`
	ExchangeUID  string `json:"exchangeUID,omitempty"`
	// Until is when the entry is no longer needed.
	Until time.Time `json:"until"`

	// Hash starts the hash of a key, and Kept is set if that key was left valid.
	Hash string `json:"hash,omitempty"`
	Kept bool   `json:"kept,omitempty"`
	// Spared has the IDs of a resource's tokens that were left valid, or adopted by a successor.
	Spared []string `json:"spared,omitempty"`
	// Config names the config that granted User, or whose revokeKeys had KeyID.
	Config string `json:"config,omitempty"`
	User   string `json:"user,omitempty"`
	KeyID  string `json:"keyID,omitempty"`
	// DeploymentID is the Coder deployment that User is of.
	DeploymentID string `json:"deploymentID,omitempty"`
	// AwaitsTokens is set if User could not be offboarded, since it had tokens that were not withdrawn.
	AwaitsTokens bool `json:"awaitsTokens,omitempty"`
	// Done is set once the config's database has confirmed that it lacks KeyID. Until
	// then, AskedAt is a digest of the address that the config had, if it had one.
	Done    bool   `json:"done,omitempty"`
	AskedAt string `json:"askedAt,omitempty"`
	// OffboardedAt is when User was left with no key. CheckedCopy names the copy of the database
	// in which the config has last made sure of that, and is empty until it has.
	OffboardedAt time.Time `json:"offboardedAt,omitzero"`
	CheckedCopy  string    `json:"checkedCopy,omitempty"`
}

const (
	// hashLength keeps 80 bits of a hash, which nobody can guess.
	hashLength = 20
	// openEnded is how long an entry stays if no expiry is known. No token lives longer.
	openEnded = 3650 * 24 * time.Hour
)

// NameOfKey returns the name of the entry for one key.
func NameOfKey(id string) string { return "key." + id }

// NameOfResource returns the name of the entry for all the tokens that a resource minted.
func NameOfResource(uid string) string { return "resource." + uid }

// NameOfSeries returns the name of the entry for one series of a TokenExchange.
func NameOfSeries(uid, series string) string { return NameOfResource(uid) + "." + series }

// NamesFor returns the names of the entries that may be about a row.
func NamesFor(row coder.Row) []string {
	names := []string{NameOfKey(row.ID), NameOfResource(row.Owner())}
	if series := row.Series(); series != "" {
		names = append(names, NameOfSeries(row.Owner(), series))
	}
	return names
}

func nameOf(kind string, parts ...string) string { return kind + "." + digestOf(parts...) }

func digestOf(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// MemoryOfKey says that one key was revoked, or else left valid on purpose.
func MemoryOfKey(id, hash string, expiresAt time.Time, kept bool) Memory {
	return Memory{Name: NameOfKey(id), Hash: hash[:min(len(hash), hashLength)], Until: expiresAt, Kept: kept}
}

// MemoryOfResource says that every token that a resource minted was revoked, except some.
func MemoryOfResource(r Resource, lastExpiry time.Time, spared []string) Memory {
	return Memory{Name: NameOfResource(r.UID), Until: lastExpiry, Spared: spared}.Of(r)
}

// MemoryOfSeries says that every token of a series was revoked.
func MemoryOfSeries(r Resource, series TokenEntry) Memory {
	return Memory{Name: NameOfSeries(r.UID, series.ID), Until: series.ExpiresAt}.Of(r)
}

// MemoryOfGrantedUser says that the namespace has had a user, which a withdrawal is to offboard.
func MemoryOfGrantedUser(u GrantedUser, deploymentID string, now time.Time) Memory {
	return Memory{Name: nameOf("user", u.Grantor, u.Name, deploymentID), Config: u.Grantor, User: u.Name, DeploymentID: deploymentID, Until: now.Add(openEnded)}
}

// MemoryOfOffboarding says that a user has been offboarded, which a restore must not undo.
func MemoryOfOffboarding(u GrantedUser, deploymentID string, now time.Time) Memory {
	m := MemoryOfGrantedUser(u, deploymentID, now)
	m.Name, m.OffboardedAt = nameOf("offboarded", u.Grantor, u.Name, deploymentID), now.UTC()
	return m
}

// MemoryOfRequest says that a config has listed a key in revokeKeys. config is "" for one that has given up on its database.
func MemoryOfRequest(config, keyID string, done bool, now time.Time) Memory {
	return Memory{Name: nameOf("request", config, keyID), Config: config, KeyID: keyID, Done: done, Until: now.Add(openEnded)}
}

// At returns a request with the address of a connection, which is zero if the config has none.
func (m Memory) At(conn coder.Connection) Memory {
	if len(conn.Hosts) > 0 {
		m.AskedAt = digestOf(conn.Address())
	}
	return m
}

// IsForAnotherAddress reports whether a request still waits for a database that a connection does not lead to.
func (m Memory) IsForAnotherAddress(conn coder.Connection) bool {
	return m.AskedAt != "" && m.AskedAt != digestOf(conn.Address())
}

// Of returns the entry with the resource that it is about.
func (m Memory) Of(r Resource) Memory {
	m.Resource, m.ResourceName, m.ExchangeUID = r, r.Name, r.ExchangeUID
	return m
}

// IsAboutKeys reports whether the entry only says what became of keys. The others are about work that is still to do.
func (m Memory) IsAboutKeys() bool { return m.Config == "" || m.IsOfOffboarding() }

// IsOfOffboarding reports whether the entry is from MemoryOfOffboarding.
func (m Memory) IsOfOffboarding() bool { return !m.OffboardedAt.IsZero() }

// HasLostGrant reports whether the entry's user has been offboarded, or waits only for its tokens to end.
func (m Memory) HasLostGrant() bool { return m.AwaitsTokens || m.IsOfOffboarding() }

// IsAbout reports whether the entry says what became of a row.
func (m Memory) IsAbout(row coder.Row) bool {
	isOfKey := m.Name == NameOfKey(row.ID) && len(m.Hash) == hashLength && strings.HasPrefix(row.Hash, m.Hash)
	isOfSeries := row.Series() != "" && m.Name == NameOfSeries(row.Owner(), row.Series())
	return isOfKey || isOfSeries || row.Owner() != "" && m.Name == NameOfResource(row.Owner())
}

// IsRevoked reports whether any of some entries says that a row was revoked.
func IsRevoked(row coder.Row, memories []Memory) bool {
	return slices.ContainsFunc(memories, func(m Memory) bool { return m.IsAbout(row) && !m.Kept && !slices.Contains(m.Spared, row.ID) })
}
