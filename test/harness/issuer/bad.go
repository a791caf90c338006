package issuer

import (
	"crypto/x509"
	"encoding/base64"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// A BadToken must get no Coder token from a TokenExchange that trusts GitHubJob's repository and ref.
type BadToken struct {
	Text string
	// Says is in the description of the refusal.
	Says string
}

// BadGitHubTokens returns such tokens, by what is wrong with them. i stands in for GitHub, and other is another issuer that is listed.
func (i *Issuer) BadGitHubTokens(audience string, other *Issuer) map[string]BadToken {
	const noJWT, notSigned = "not a JWT with an asymmetric signature", "not signed by a listed issuer for exactly this audience"
	claims, now := i.Claims(audience, GitHubJob), time.Now().Unix()
	with := func(changed Claims) string { return i.Token(audience, GitHubJob.With(changed)) }
	good, another := strings.Split(with(nil), "."), strings.Split(with(Claims{"run_id": "1"}), ".")

	// A server that lets the token choose the algorithm would take the issuer's public key for this secret.
	own := i.Key()
	symmetric := jose.JSONWebKey{Key: must(x509.MarshalPKIXPublicKey(own.Public().Key)), KeyID: own.KeyID, Algorithm: string(jose.HS256)}
	impostor, borrowed := NewKey(), other.Key()
	impostor.KeyID, borrowed.KeyID = own.KeyID, own.KeyID

	return map[string]BadToken{
		"NotAToken":          {"hello", noJWT},
		"NoSignature":        {good[0] + "." + good[1] + ".", notSigned},
		"TwoParts":           {good[0] + "." + good[1], noJWT},
		"AlgorithmNone":      {base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + good[1] + ".", noJWT},
		"SymmetricSignature": {Sign(symmetric, claims), noJWT},
		"EditedClaims":       {good[0] + "." + another[1] + "." + good[2], notSigned},
		"StolenKeyID":        {Sign(impostor, claims), notSigned},
		"AnotherIssuersKey":  {Sign(borrowed, claims), notSigned},
		"AnAccessToken":      {signAs("at+jwt", own, claims), "header typ"},
		"UnlistedIssuer":     {with(Claims{"iss": i.Name + "/"}), notSigned},
		"AnotherIssuer":      {other.Token(audience, GitHubJob), "claim iss"},
		"AnotherAudience":    {with(Claims{"aud": audience + "x"}), notSigned},
		"TwoAudiences":       {with(Claims{"aud": []string{audience, "https://elsewhere.test"}}), notSigned},
		"NoAudience":         {with(Claims{"aud": nil}), notSigned},
		"Expired":            {with(Claims{"iat": now - 400, "nbf": now - 400, "exp": now - 35}), "(exp)"},
		"NotYetValid":        {with(Claims{"nbf": now + 200}), "(nbf)"},
		"IssuedInTheFuture":  {with(Claims{"iat": now + 200}), "(iat)"},
		"NeverExpires":       {with(Claims{"exp": nil}), "exp and iat"},
		"DaysOld":            {with(Claims{"iat": now - 2*86400}), "more than a day"},
		"NoID":               {with(Claims{"jti": nil}), "claim jti"},
		"TimeAsText":         {with(Claims{"exp": "tomorrow"}), noJWT},

		"AnotherBranch":           {with(Claims{"ref": "refs/heads/feature"}), "claim ref,"},
		"ATagOfTheSameName":       {with(Claims{"ref": "refs/tags/main"}), "claim ref,"},
		"AForksPullRequest":       {with(Claims{"event_name": "pull_request", "ref": "refs/pull/7/merge"}), "claim event_name"},
		"AForksPullRequestOnMain": {with(Claims{"event_name": "pull_request_target"}), "claim event_name"},
		"ANameThatWasTakenOver":   {with(Claims{"repository_id": "1002"}), "claim repository_id"},
		"ATransferredRepository":  {with(Claims{"repository_owner_id": "78"}), "claim repository_owner_id"},
		"AnIDAsANumber":           {with(Claims{"repository_id": 1001}), "repository_id, which is missing or is not a string"},
		"ARefAsAList":             {with(Claims{"ref": []string{"refs/heads/main"}}), "ref, which is missing or is not a string"},
		"AClaimInOtherCase":       {with(Claims{"ref": nil, "REF": "refs/heads/main"}), "ref, which is missing"},
	}
}
