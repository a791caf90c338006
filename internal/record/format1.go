package record

import (
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// These structs are format 1, as released. They must never change: a new format
// gets structs of its own. They share no type with the rest of the provider, so
// that no refactoring can change what is stored.

type format1 struct {
	Version int `json:"version"`

	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`

	DeploymentID string      `json:"deploymentID,omitempty"`
	Endpoints    []endpoint1 `json:"places,omitempty"`
	Tokens       []token1    `json:"tokens,omitempty"`

	RevokeAt          time.Time `json:"revokeAt,omitzero"`
	RevokedThrough    time.Time `json:"revokedThrough,omitzero"`
	RetiredAt         time.Time `json:"retiredAt,omitzero"`
	RateLimitResetsAt time.Time `json:"mintDebt,omitzero"`
}

type endpoint1 struct {
	Connection connection1 `json:"connection"`
	Grantor    string      `json:"grantor,omitempty"`
}

type connection1 struct {
	Hosts    []host1 `json:"hosts"`
	Database string  `json:"database"`
	User     string  `json:"user"`
	Password []byte  `json:"password,omitempty"`

	SSLMode        string `json:"sslMode"`
	SSLNegotiation string `json:"sslNegotiation,omitempty"`
	ChannelBinding string `json:"channelBinding,omitempty"`
	CA             string `json:"ca,omitempty"`
	ClientCert     string `json:"clientCert,omitempty"`
	ClientKey      string `json:"clientKey,omitempty"`

	SearchPath string `json:"searchPath,omitempty"`
	Options    string `json:"options,omitempty"`
}

type host1 struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	Port      uint16 `json:"port"`
}

type token1 struct {
	ID   string `json:"id"`
	Hash string `json:"hash"`
	User user1  `json:"user"`

	IssuedAt   time.Time `json:"issuedAt"`
	CreatedAt  time.Time `json:"createdAt"`
	ExpiresAt  time.Time `json:"expiresAt"`
	ReplacedAt time.Time `json:"replacedAt,omitzero"`

	Addresses []string `json:"at,omitempty"`

	Adopted   bool `json:"adopted,omitempty"`
	Delivered bool `json:"delivered,omitempty"`
	Revoked   bool `json:"revoked,omitempty"`
}

type user1 struct {
	Name          string        `json:"name"`
	Roles         []string      `json:"roles,omitempty"`
	Organizations []membership1 `json:"organizations,omitempty"`
}

type membership1 struct {
	Name    string   `json:"name"`
	Roles   []string `json:"roles,omitempty"`
	Default bool     `json:"default,omitempty"`
}

// fromFormat1 migrates a record. Format 1 has a grantor for each endpoint only, and a
// token was judged by those at its addresses. So they become the token's own.
func fromFormat1(r format1) Record {
	migrated := Record{
		Resource: Resource{Namespace: r.Namespace, Name: r.Name, UID: r.UID}, DeploymentID: r.DeploymentID,
		Endpoints: convert(r.Endpoints, fromEndpoint1), Tokens: convert(r.Tokens, fromToken1),
		RevokeAt: r.RevokeAt, RevokedThrough: r.RevokedThrough, RetiredAt: r.RetiredAt, RateLimitResetsAt: r.RateLimitResetsAt,
	}
	for i := range migrated.Tokens {
		t := &migrated.Tokens[i]
		for _, e := range migrated.Endpoints {
			if e.Grantor != "" && slices.Contains(t.Addresses, e.Address()) {
				t.Grantors = coder.SortedSet(append(t.Grantors, e.Grantor))
			}
		}
	}
	return migrated
}

func toEndpoint1(e Endpoint) endpoint1 {
	c := e.Connection
	return endpoint1{Grantor: e.Grantor, Connection: connection1{
		Hosts:    convert(c.Hosts, func(h coder.Host) host1 { return host1(h) }),
		Database: c.Database, User: c.User, Password: c.Password,
		SSLMode: c.SSLMode, SSLNegotiation: c.SSLNegotiation, ChannelBinding: c.ChannelBinding,
		CA: c.CA, ClientCert: c.ClientCert, ClientKey: c.ClientKey,
		SearchPath: c.SearchPath, Options: c.Options,
	}}
}

func fromEndpoint1(e endpoint1) Endpoint {
	c := e.Connection
	return Endpoint{Grantor: e.Grantor, Connection: coder.Connection{
		Hosts:    convert(c.Hosts, func(h host1) coder.Host { return coder.Host(h) }),
		Database: c.Database, User: c.User, Password: c.Password,
		SSLMode: c.SSLMode, SSLNegotiation: c.SSLNegotiation, ChannelBinding: c.ChannelBinding,
		CA: c.CA, ClientCert: c.ClientCert, ClientKey: c.ClientKey,
		SearchPath: c.SearchPath, Options: c.Options,
	}}
}

func toToken1(t TokenEntry) token1 {
	return token1{
		ID: t.ID, Hash: t.Hash, User: toUser1(t.User),
		IssuedAt: t.IssuedAt, CreatedAt: t.CreatedAt, ExpiresAt: t.ExpiresAt, ReplacedAt: t.ReplacedAt,
		Addresses: t.Addresses, Adopted: t.Adopted, Delivered: t.Delivered,
	}
}

func fromToken1(t token1) TokenEntry {
	entry := TokenEntry{
		ID: t.ID, Hash: t.Hash, User: fromUser1(t.User),
		IssuedAt: t.IssuedAt, CreatedAt: t.CreatedAt, ExpiresAt: t.ExpiresAt, ReplacedAt: t.ReplacedAt,
		Addresses: t.Addresses, Adopted: t.Adopted, Delivered: t.Delivered,
	}
	if t.Revoked {
		// Before format 3, a record did not say why.
		entry.Owed = CauseLost
	}
	return entry
}

func toUser1(u coder.User) user1 {
	organizations := convert(u.Organizations, func(m coder.Membership) membership1 { return membership1(m) })
	return user1{Name: u.Name, Roles: u.Roles, Organizations: organizations}
}

func fromUser1(u user1) coder.User {
	organizations := convert(u.Organizations, func(m membership1) coder.Membership { return coder.Membership(m) })
	return coder.User{Name: u.Name, Roles: u.Roles, Organizations: organizations}
}

func convert[From, To any](items []From, to func(From) To) []To {
	var converted []To
	for _, item := range items {
		converted = append(converted, to(item))
	}
	return converted
}
