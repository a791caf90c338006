package record

import "github.com/crossplane-contrib/provider-coder/internal/coder"

// Format 2 is format 1 with additions: the record's user, each token's grantors and type of
// user, and each endpoint's source and rules for dialling. It changes nothing else.

type format2 struct {
	format1

	User user2 `json:"user,omitzero"`
	// These hide the fields of the same names in format1.
	Endpoints []endpoint2 `json:"places,omitempty"`
	Tokens    []token2    `json:"tokens,omitempty"`
}

type endpoint2 struct {
	endpoint1

	NoClearPassword bool    `json:"noClearPassword,omitempty"`
	SearchNamespace string  `json:"searchNamespace,omitempty"`
	Source          source2 `json:"source,omitzero"`
}

type source2 struct {
	Secret     secretRef2 `json:"secret"`
	CA         secretRef2 `json:"ca,omitzero"`
	ClientCert secretRef2 `json:"clientCert,omitzero"`

	overrides2
}

type overrides2 struct {
	Host     string `json:"host,omitempty"`
	Port     int32  `json:"port,omitempty"`
	User     string `json:"user,omitempty"`
	Database string `json:"database,omitempty"`
	SSLMode  string `json:"sslMode,omitempty"`
}

type secretRef2 struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Key       string `json:"key,omitempty"`
}

type token2 struct {
	token1

	Grantors      []string `json:"grantors,omitempty"`
	OfRegularUser bool     `json:"ofRegularUser,omitempty"`
}

type user2 struct {
	user1

	Regular bool `json:"regular,omitempty"`
}

func toFormat2(r Record) format2 {
	return format2{
		format1: format1{
			Namespace: r.Namespace, Name: r.Name, UID: r.UID, DeploymentID: r.DeploymentID,
			RevokeAt: r.RevokeAt, RevokedThrough: r.RevokedThrough, RetiredAt: r.RetiredAt, RateLimitResetsAt: r.RateLimitResetsAt,
		},
		User: toUser2(r.User),
	}
}

func fromFormat2(stored format2) Record {
	r := fromFormat1(stored.format1)
	r.User = fromUser2(stored.User)
	r.Endpoints = convert(stored.Endpoints, fromEndpoint2)
	r.Tokens = convert(stored.Tokens, fromToken2)
	return r
}

func toEndpoint2(e Endpoint) endpoint2 {
	src := e.Source
	return endpoint2{
		endpoint1: toEndpoint1(e), NoClearPassword: e.Connection.NoClearPassword, SearchNamespace: e.Connection.SearchNamespace,
		Source: source2{Secret: secretRef2(src.Secret), CA: secretRef2(src.CA), ClientCert: secretRef2(src.ClientCert), overrides2: overrides2(src.Overrides)},
	}
}

func fromEndpoint2(stored endpoint2) Endpoint {
	e, src := fromEndpoint1(stored.endpoint1), stored.Source
	e.Source = coder.ConnectionSource{
		Secret: coder.SecretRef(src.Secret), CA: coder.SecretRef(src.CA), ClientCert: coder.SecretRef(src.ClientCert),
		Overrides: coder.Overrides(src.overrides2),
	}
	e.Connection.NoClearPassword, e.Connection.SearchNamespace = stored.NoClearPassword, stored.SearchNamespace
	return e
}

func toToken2(t TokenEntry) token2 {
	return token2{token1: toToken1(t), Grantors: t.Grantors, OfRegularUser: t.User.Regular}
}

func fromToken2(stored token2) TokenEntry {
	t := fromToken1(stored.token1)
	t.Grantors = stored.Grantors
	t.User.Regular = stored.OfRegularUser
	return t
}

func toUser2(u coder.User) user2 { return user2{user1: toUser1(u), Regular: u.Regular} }

func fromUser2(stored user2) coder.User {
	u := fromUser1(stored.user1)
	u.Regular = stored.Regular
	return u
}
