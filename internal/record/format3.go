package record

import "time"

// Format 3 is format 2 with what the collector needs once a resource is gone: how the
// resource ended, its config and settings, and the other keys that are to go with its tokens.
// It also has the scopes to renew with, more ways to log in, and the series of a TokenExchange.

type format3 struct {
	format2

	// These hide the fields of the same names in format2.
	Endpoints []endpoint3 `json:"places,omitempty"`
	Tokens    []token3    `json:"tokens,omitempty"`

	ExchangeUID string `json:"exchangeUID,omitempty"`

	UserVersions []user2 `json:"userVersions,omitempty"`
	UserSeenIn   string  `json:"userSeenIn,omitempty"`

	Scopes    []string `json:"scopes,omitempty"`
	AllowList []string `json:"allowList,omitempty"`
	Proven    []string `json:"proven,omitempty"`

	SecretUID string    `json:"secretUID,omitempty"`
	Settings  settings3 `json:"settings,omitzero"`
	End       string    `json:"end,omitempty"`
	EndedAt   time.Time `json:"endedAt,omitzero"`

	Cutoffs      []cutoff3      `json:"cutoffs,omitempty"`
	GrantedUsers []grantedUser3 `json:"grantedUsers,omitempty"`
	EarlierUsers []grantedUser3 `json:"earlierUsers,omitempty"`
	Ceded        []string       `json:"ceded,omitempty"`
	LastMint     time.Time      `json:"lastMint,omitzero"`
	LastExpiry   time.Time      `json:"lastExpiry,omitzero"`
	UpgradedAt   time.Time      `json:"upgradedAt,omitzero"`
	SawOtherKeys bool           `json:"sawOtherKeys,omitempty"`
	LostItsGrant bool           `json:"lostItsGrant,omitempty"`
	FollowsGrant bool           `json:"followsGrant,omitempty"`
}

type endpoint3 struct {
	endpoint2

	AWSRegion      string        `json:"awsRegion,omitempty"`
	PasswordKey    string        `json:"passwordKey,omitempty"`
	RequireAuth    string        `json:"requireAuth,omitempty"`
	NeedsTLS13     bool          `json:"needsTLS13,omitempty"`
	ConnectTimeout time.Duration `json:"connectTimeoutNanoseconds,omitempty"`
}

type token3 struct {
	token2

	Owed         string    `json:"owed,omitempty"`
	AdoptedAt    time.Time `json:"adoptedAt,omitzero"`
	FollowsGrant bool      `json:"followsGrant,omitempty"`
	IsSeries     bool      `json:"series,omitempty"`
}

type settings3 struct {
	ConfigKind       string        `json:"configKind,omitempty"`
	ConfigName       string        `json:"configName,omitempty"`
	Overlap          time.Duration `json:"overlapNanoseconds,omitempty"`
	OtherKeys        string        `json:"otherKeys,omitempty"`
	SparedOnDeletion bool          `json:"sparedOnDeletion,omitempty"`
}

type cutoff3 struct {
	Cause            string    `json:"cause"`
	User             string    `json:"user"`
	Time             time.Time `json:"time"`
	SparesWorkspaces bool      `json:"sparesWorkspaces,omitempty"`
	SparesUnmanaged  bool      `json:"sparesUnmanaged,omitempty"`
	Addresses        []string  `json:"at,omitempty"`
	Insists          bool      `json:"insists,omitempty"`
}

type grantedUser3 struct {
	Grantor string `json:"grantor"`
	Name    string `json:"name"`
}

func toFormat3(r Record) format3 {
	stored := format3{
		format2: toFormat2(r), Endpoints: convert(r.Endpoints, toEndpoint3), Tokens: convert(r.Tokens, toToken3),
		UserVersions: convert(r.UserVersions, toUser2), UserSeenIn: r.UserSeenIn,
		ExchangeUID: r.ExchangeUID, Scopes: r.Scopes, AllowList: r.AllowList, Proven: r.Proven,
		SecretUID: r.SecretUID, Settings: toSettings3(r.Settings), End: string(r.End), EndedAt: r.EndedAt,
		Cutoffs: convert(r.Cutoffs, toCutoff3), GrantedUsers: convert(r.GrantedUsers, toGrantedUser3), EarlierUsers: convert(r.EarlierUsers, toGrantedUser3),
		Ceded: r.Ceded, LastMint: r.LastMint, LastExpiry: r.LastExpiry, UpgradedAt: r.UpgradedAt,
		SawOtherKeys: r.SawOtherKeys, LostItsGrant: r.LostItsGrant, FollowsGrant: r.User.FollowsGrant,
	}
	stored.Version = 3
	return stored
}

func fromFormat3(stored format3) Record {
	r := fromFormat2(stored.format2)
	r.ExchangeUID = stored.ExchangeUID
	r.Tokens = convert(stored.Tokens, fromToken3)
	r.Endpoints = convert(stored.Endpoints, fromEndpoint3)
	r.UserVersions, r.UserSeenIn = convert(stored.UserVersions, fromUser2), stored.UserSeenIn
	r.Scopes, r.AllowList, r.Proven = stored.Scopes, stored.AllowList, stored.Proven
	r.SecretUID, r.Settings = stored.SecretUID, fromSettings3(stored.Settings)
	r.End, r.EndedAt = End(stored.End), stored.EndedAt
	r.Cutoffs = convert(stored.Cutoffs, fromCutoff3)
	r.GrantedUsers, r.EarlierUsers = convert(stored.GrantedUsers, fromGrantedUser3), convert(stored.EarlierUsers, fromGrantedUser3)
	r.Ceded, r.LastMint, r.LastExpiry, r.UpgradedAt = stored.Ceded, stored.LastMint, stored.LastExpiry, stored.UpgradedAt
	r.SawOtherKeys, r.LostItsGrant, r.User.FollowsGrant = stored.SawOtherKeys, stored.LostItsGrant, stored.FollowsGrant
	return r
}

func toEndpoint3(e Endpoint) endpoint3 {
	c := e.Connection
	return endpoint3{
		endpoint2: toEndpoint2(e), AWSRegion: c.AWSRegion, PasswordKey: e.Source.PasswordKey,
		RequireAuth: c.RequireAuth, NeedsTLS13: c.NeedsTLS13, ConnectTimeout: c.ConnectTimeout,
	}
}

func fromEndpoint3(stored endpoint3) Endpoint {
	e := fromEndpoint2(stored.endpoint2)
	e.Source.AWSRegion, e.Source.PasswordKey = stored.AWSRegion, stored.PasswordKey
	c := &e.Connection
	c.AWSRegion, c.RequireAuth, c.NeedsTLS13, c.ConnectTimeout = stored.AWSRegion, stored.RequireAuth, stored.NeedsTLS13, stored.ConnectTimeout
	return e
}

func toToken3(t TokenEntry) token3 {
	return token3{token2: toToken2(t), Owed: string(t.Owed), AdoptedAt: t.AdoptedAt, FollowsGrant: t.User.FollowsGrant, IsSeries: t.IsSeries}
}

func fromToken3(stored token3) TokenEntry {
	t := fromToken2(stored.token2)
	t.Owed, t.AdoptedAt, t.User.FollowsGrant, t.IsSeries = Cause(stored.Owed), stored.AdoptedAt, stored.FollowsGrant, stored.IsSeries
	return t
}

func toSettings3(s Settings) settings3 {
	return settings3{ConfigKind: s.ConfigKind, ConfigName: s.ConfigName, Overlap: s.Overlap, OtherKeys: string(s.OtherKeys), SparedOnDeletion: s.SparedOnDeletion}
}

func fromSettings3(s settings3) Settings {
	return Settings{ConfigKind: s.ConfigKind, ConfigName: s.ConfigName, Overlap: s.Overlap, OtherKeys: OtherKeysPolicy(s.OtherKeys), SparedOnDeletion: s.SparedOnDeletion}
}

func toCutoff3(c Cutoff) cutoff3 {
	return cutoff3{
		Cause: string(c.Cause), User: c.User, Time: c.Time, Addresses: c.Addresses, Insists: c.Insists,
		SparesWorkspaces: c.SparesWorkspaces, SparesUnmanaged: c.SparesUnmanaged,
	}
}

func fromCutoff3(c cutoff3) Cutoff {
	return Cutoff{
		Cause: Cause(c.Cause), User: c.User, Time: c.Time, Addresses: c.Addresses, Insists: c.Insists,
		SparesWorkspaces: c.SparesWorkspaces, SparesUnmanaged: c.SparesUnmanaged,
	}
}

func toGrantedUser3(u GrantedUser) grantedUser3 { return grantedUser3(u) }

func fromGrantedUser3(u grantedUser3) GrantedUser { return GrantedUser(u) }
