// Package record keeps what an OperatorToken needs to revoke its tokens when
// its config, its Secrets and its status are all gone. A record is a Secret in
// the provider's namespace, where the resource's editors cannot reach it.
package record

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// Version is the format that this provider writes. It reads every format up to
// this one, and leaves a later one untouched.
const Version = 1

const (
	namePrefix = "coder-revocation-"
	dataKey    = "record.json"
)

// A Record is saved before a token is inserted, so no crash can leave a token
// that it does not know of.
type Record struct {
	Version int `json:"version"`

	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`

	DeploymentID string `json:"deploymentID,omitempty"`
	// Places are where tokens may be. The last was verified most recently. Their
	// connections are used to revoke, and never to mint.
	Places []Place `json:"places,omitempty"`
	// Tokens are in the order of their issue.
	Tokens []Token `json:"tokens,omitempty"`

	// RevokeAt is the latest revokeAt that has come due, and RevokedThrough the
	// latest that is confirmed in every place.
	RevokeAt       time.Time `json:"revokeAt,omitzero"`
	RevokedThrough time.Time `json:"revokedThrough,omitzero"`
	// RetiredAt starts the overlap of the last token of a resource that retires.
	RetiredAt time.Time `json:"retiredAt,omitzero"`
	// MintDebt is when the mints so far will have been paid off by waiting.
	MintDebt time.Time `json:"mintDebt,omitzero"`
}

// A Place is one address of the deployment.
type Place struct {
	Connection coder.Connection `json:"connection"`
	// Grantor is the ClusterProviderConfig that the connection came from, if any.
	Grantor string `json:"grantor,omitempty"`
}

// A Token is what a record knows of one token. That is not enough to use it.
type Token struct {
	ID   string     `json:"id"`
	Hash string     `json:"hash"`
	User coder.User `json:"user"`

	// IssuedAt orders tokens. It is CreatedAt, unless a clock has gone back.
	IssuedAt  time.Time `json:"issuedAt"`
	CreatedAt time.Time `json:"createdAt"`
	// ExpiresAt is the latest expiry that the token has anywhere.
	ExpiresAt time.Time `json:"expiresAt"`
	// ReplacedAt starts the overlap.
	ReplacedAt time.Time `json:"replacedAt,omitzero"`

	// At has the addresses that have not confirmed that the token is gone.
	At []string `json:"at,omitempty"`

	// Adopted is set if another resource minted the token.
	Adopted bool `json:"adopted,omitempty"`
	// Delivered is set if someone may have the token. It is written only when
	// the token is to be replaced; until then its Secrets say so.
	Delivered bool `json:"delivered,omitempty"`
	// Revoked is set once the token was seen to be dead, so that no restore can
	// bring it back.
	Revoked bool `json:"revoked,omitempty"`
}

// Owns reports whether the resource minted or adopted a row. An adopted row must
// have the hash that was proved: a server can claim any ID.
func (r Record) Owns(row coder.Row) bool {
	return row.Owner() == string(r.UID) ||
		slices.ContainsFunc(r.Tokens, func(t Token) bool { return t.Adopted && t.ID == row.ID && t.Hash == row.Hash })
}

// ExpiresAt returns when the last of the tokens expires.
func (r Record) ExpiresAt() time.Time {
	var last time.Time
	for _, t := range r.Tokens {
		if t.ExpiresAt.After(last) {
			last = t.ExpiresAt
		}
	}
	return last
}

// Name returns the name of the Secret with a resource's record.
func Name(uid types.UID) string { return namePrefix + string(uid) }

// UID returns the resource that a record's name is for.
func UID(name string) types.UID { return types.UID(strings.TrimPrefix(name, namePrefix)) }

// Secret returns the record as it is stored.
func (r Record) Secret(namespace string) *corev1.Secret {
	r.Version = Version
	data, _ := json.Marshal(r) // Every field encodes, and times are clamped where they are read.
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: Name(r.UID),
			Labels:      map[string]string{v1alpha1.LabelRole: v1alpha1.RoleRecord},
			Annotations: map[string]string{v1alpha1.AnnotationOwner: fmt.Sprintf("%s/%s/%s", v1alpha1.OperatorTokenKind, r.Namespace, r.Name)},
		},
		Data: map[string][]byte{dataKey: data},
	}
}

// Read returns the record in a Secret.
func Read(s *corev1.Secret) (Record, *problem.Problem) {
	var r Record
	// The decoder's error could quote a password.
	err := json.Unmarshal(s.Data[dataKey], &r)
	noHosts := func(p Place) bool { return len(p.Connection.Hosts) == 0 }
	switch {
	case r.Version > Version:
		return Record{}, problem.New(v1alpha1.ReasonRecordUnreadable, "the revocation record %s/%s has format %d, and this provider reads up to %d; upgrade it", s.Namespace, s.Name, r.Version, Version)
	case err != nil, r.Version < 1, r.UID != UID(s.Name), slices.ContainsFunc(r.Places, noHosts):
		return Record{}, problem.New(v1alpha1.ReasonRecordUnreadable, "the revocation record %s/%s is damaged; restore it, or delete it to have it rebuilt from the current database", s.Namespace, s.Name)
	}
	return r, nil
}
