package exchange

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// skew is how far an issuer's clock may be from ours.
const skew = 30 * time.Second

// Only asymmetric algorithms are listed, so a public key can never pass for a shared secret.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// An Identity is what a validly signed identity token says.
type Identity struct {
	Issuer, ID          string
	IssuedAt, ExpiresAt time.Time
	// Claims has those at the top level that are strings. A claim of another type counts as missing.
	Claims map[string]string
}

// Issuers has the keys of each listed issuer, by its URL.
type Issuers map[string]*Keys

// Verify returns the identity in a token that is validly signed for exactly this audience, and is valid now.
func (issuers Issuers) Verify(ctx context.Context, text, audience string) (Identity, *Refusal) {
	var claims jwt.Claims
	token, err := jwt.ParseSigned(text, algorithms)
	if err != nil || token.UnsafeClaimsWithoutVerification(&claims) != nil {
		return Identity{}, invalid(badIdentity, "subject_token is not a JWT with an asymmetric signature")
	}
	// Until the signature is checked, the claims only choose among the keys. Which of these checks failed is not said.
	notOurs := invalid(badIdentity, "subject_token is not signed by a listed issuer for exactly this audience")
	keys := issuers[claims.Issuer]
	if keys == nil || !slices.Equal(claims.Audience, []string{audience}) {
		return Identity{}, notOurs
	}
	candidates, err := keys.For(ctx, token.Headers[0])
	if paused, isPaused := errors.AsType[pausedError](err); isPaused {
		// The issuer may have begun to sign with a new key, so this must not be the job's last answer.
		refusal := tooMany("the token's key is not known, and its issuer is asked at most once a minute")
		refusal.result, refusal.retryAfter = badIdentity, paused.left+time.Second
		return Identity{}, refusal
	} else if err != nil {
		return Identity{}, cannotNow(err, "the keys of the token's issuer cannot be fetched")
	}
	var all map[string]json.RawMessage
	if !slices.ContainsFunc(candidates, func(key jose.JSONWebKey) bool { return token.Claims(key, &all) == nil }) {
		return Identity{}, notOurs
	}

	// RFC 8725: an issuer's access tokens and logout tokens have the same keys, and another type.
	if kind, hasKind := token.Headers[0].ExtraHeaders[jose.HeaderType]; hasKind && !strings.EqualFold(fmt.Sprint(kind), "JWT") {
		return Identity{}, invalid(refused, "the header typ of an identity token must be JWT, or missing")
	}
	if refusal := checkTimes(claims); refusal != nil {
		return Identity{}, refusal
	}
	identity := Identity{Issuer: claims.Issuer, ID: claims.ID, IssuedAt: claims.IssuedAt.Time(), ExpiresAt: claims.Expiry.Time(), Claims: map[string]string{}}
	for name, encoded := range all {
		var value *string
		if json.Unmarshal(encoded, &value) == nil && value != nil {
			identity.Claims[name] = *value
		}
	}
	return identity, nil
}

func checkTimes(claims jwt.Claims) *Refusal {
	if claims.Expiry == nil || claims.IssuedAt == nil {
		return invalid(refused, "the identity token needs the claims exp and iat")
	}
	if err := claims.ValidateWithLeeway(jwt.Expected{Time: time.Now()}, skew); err != nil {
		// The library names the claim.
		_, why, _ := strings.Cut(err.Error(), ", ")
		return invalid(refused, "the identity token is not valid now: %s", why)
	}
	return nil
}

// digest stands for the identity token in the database. It goes by the ID and not by the token's
// text, since a signature can be respelt without its key.
func (id Identity) digest() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", id.Issuer, id.ID))
	return hex.EncodeToString(sum[:16])
}

// Caller describes the job, in the claims of GitHub or else of GitLab.
func (id Identity) Caller() coder.Caller {
	claim := func(names ...string) (value string) {
		for _, name := range names {
			value = cmp.Or(value, id.Claims[name])
		}
		return tidy(value)
	}
	return coder.Caller{
		Issuer: id.Issuer, Subject: claim("sub"),
		Repository: claim("repository", "project_path"), Ref: claim("ref_path", "ref"), Run: claim("run_id", "pipeline_id"),
	}
}

// tidy fits a claim for a log and for the database, which would refuse an audit entry with a NUL in it.
func tidy(claim string) string {
	const maxLength = 300
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, problem.Shorten(claim, maxLength))
}
