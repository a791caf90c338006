package record

import "time"

// Format 3 is format 2 with what the collector needs once a resource is gone: how the
// resource ended, its config and settings, and the other keys that are to go with its tokens.

type format3 struct {
	format2

	// Tokens hides the field of the same name in format2.
	Tokens []token3 `json:"tokens,omitempty"`

	Scopes    []string `json:"scopes,omitempty"`
	AllowList []string `json:"allowList,omitempty"`

	SecretUID string    `json:"secretUID,omitempty"`
	Settings  settings3 `json:"settings,omitzero"`
	End       string    `json:"end,omitempty"`
	EndedAt   time.Time `json:"endedAt,omitzero"`

	Cutoffs      []cutoff3      `json:"cutoffs,omitempty"`
	GrantedUsers []grantedUser3 `json:"grantedUsers,omitempty"`
	Ceded        []string       `json:"ceded,omitempty"`
	LastExpiry   time.Time      `json:"lastExpiry,omitzero"`
	SawOtherKeys bool           `json:"sawOtherKeys,omitempty"`
	LostItsGrant bool           `json:"lostItsGrant,omitempty"`
	FollowsGrant bool           `json:"followsGrant,omitempty"`
}

type token3 struct {
	token2

	Owed         string    `json:"owed,omitempty"`
	AdoptedAt    time.Time `json:"adoptedAt,omitzero"`
	FollowsGrant bool      `json:"followsGrant,omitempty"`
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
	Addresses        []string  `json:"at,omitempty"`
	Insists          bool      `json:"insists,omitempty"`
}

type grantedUser3 struct {
	Grantor string `json:"grantor"`
	Name    string `json:"name"`
}

func toFormat3(r Record) format3 {
	stored := format3{
		format2: toFormat2(r), Tokens: convert(r.Tokens, toToken3), Scopes: r.Scopes, AllowList: r.AllowList,
		SecretUID: r.SecretUID, Settings: toSettings3(r.Settings), End: string(r.End), EndedAt: r.EndedAt,
		Cutoffs: convert(r.Cutoffs, toCutoff3), GrantedUsers: convert(r.GrantedUsers, func(u GrantedUser) grantedUser3 { return grantedUser3(u) }),
		Ceded: r.Ceded, LastExpiry: r.LastExpiry, SawOtherKeys: r.SawOtherKeys, LostItsGrant: r.LostItsGrant, FollowsGrant: r.User.FollowsGrant,
	}
	stored.Version = 3
	return stored
}

func fromFormat3(stored format3) Record {
	r := fromFormat2(stored.format2)
	r.Tokens = convert(stored.Tokens, fromToken3)
	r.Scopes, r.AllowList = stored.Scopes, stored.AllowList
	r.SecretUID, r.Settings = stored.SecretUID, fromSettings3(stored.Settings)
	r.End, r.EndedAt = End(stored.End), stored.EndedAt
	r.Cutoffs = convert(stored.Cutoffs, fromCutoff3)
	r.GrantedUsers = convert(stored.GrantedUsers, func(u grantedUser3) GrantedUser { return GrantedUser(u) })
	r.Ceded, r.LastExpiry = stored.Ceded, stored.LastExpiry
	r.SawOtherKeys, r.LostItsGrant, r.User.FollowsGrant = stored.SawOtherKeys, stored.LostItsGrant, stored.FollowsGrant
	return r
}

func toToken3(t TokenEntry) token3 {
	return token3{token2: toToken2(t), Owed: string(t.Owed), AdoptedAt: t.AdoptedAt, FollowsGrant: t.User.FollowsGrant}
}

func fromToken3(stored token3) TokenEntry {
	t := fromToken2(stored.token2)
	t.Owed, t.AdoptedAt, t.User.FollowsGrant = Cause(stored.Owed), stored.AdoptedAt, stored.FollowsGrant
	return t
}

func toSettings3(s Settings) settings3 {
	return settings3{ConfigKind: s.ConfigKind, ConfigName: s.ConfigName, Overlap: s.Overlap, OtherKeys: string(s.OtherKeys), SparedOnDeletion: s.SparedOnDeletion}
}

func fromSettings3(s settings3) Settings {
	return Settings{ConfigKind: s.ConfigKind, ConfigName: s.ConfigName, Overlap: s.Overlap, OtherKeys: OtherKeysPolicy(s.OtherKeys), SparedOnDeletion: s.SparedOnDeletion}
}

func toCutoff3(c Cutoff) cutoff3 {
	return cutoff3{Cause: string(c.Cause), User: c.User, Time: c.Time, SparesWorkspaces: c.SparesWorkspaces, Addresses: c.Addresses, Insists: c.Insists}
}

func fromCutoff3(c cutoff3) Cutoff {
	return Cutoff{Cause: Cause(c.Cause), User: c.User, Time: c.Time, SparesWorkspaces: c.SparesWorkspaces, Addresses: c.Addresses, Insists: c.Insists}
}
