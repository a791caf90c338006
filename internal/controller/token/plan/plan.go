package plan

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/controller/token/record"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// A Plan is what to do now. Each action rests on the facts alone and not on
// another action, so any of them may fail without making the others wrong.
type Plan struct {
	// Record is what the record should say, and SaveRecord is set if it does not.
	Record     record.Record
	SaveRecord bool

	Mint *Mint
	// WriteTokens are token Secrets to create or mend.
	WriteTokens []secrets.Token
	// Publish are published Secrets to create or mend.
	Publish []Publication
	// DeleteSecrets are the IDs of tokens whose Secrets are to go.
	DeleteSecrets []string
	Revoke        []Revocation
	// Unpublish are the names of published Secrets that are to go.
	Unpublish []string

	// ExternalName is what the external name should be.
	ExternalName string
	// Wake is when the passing of time alone changes the plan, or zero.
	Wake   time.Time
	Report Report
}

// A Cause says why a token is minted or revoked. Events and metrics carry it.
type Cause string

// Why tokens are minted or revoked.
const (
	CauseInitial        Cause = "Initial"
	CauseRenewal        Cause = "Renewal"
	CauseRotateAt       Cause = "RotateAt"
	CauseSpecChanged    Cause = "SpecChanged"
	CauseSecretDeleted  Cause = "SecretDeleted"
	CauseLost           Cause = "Lost"
	CauseExpired        Cause = "Expired"
	CauseRevokeAt       Cause = "RevokeAt"
	CauseGrantWithdrawn Cause = "GrantWithdrawn"
	CauseReplaced       Cause = "Replaced"
	CauseStray          Cause = "Stray"
	CauseDeleted        Cause = "Deleted"
)

// Decide returns what to do about a resource that is not being deleted.
func Decide(f *Facts) Plan {
	s := survey(f)
	var p Plan
	s.planPublishing(&p)
	s.startOverlaps()
	s.planRevocations(&p)
	s.planMint(&p)
	s.planCleanup(&p)

	p.Record = s.nextRecord()
	// Until there is a token there is nothing to revoke, and no reason to keep a password.
	p.SaveRecord = (f.Record.Version > 0 || len(p.Record.Tokens) > 0) && !sameJSON(f.Record, p.Record)
	p.Report = s.report()
	p.Wake = s.wake
	return p
}

// Writes reports whether the plan changes a row or a Secret.
func (p *Plan) Writes() bool {
	return p.SaveRecord || p.Mint != nil ||
		len(p.WriteTokens)+len(p.Publish)+len(p.DeleteSecrets)+len(p.Revoke)+len(p.Unpublish) > 0
}

func sameJSON(a, b record.Record) bool {
	x, errX := json.Marshal(a)
	y, errY := json.Marshal(b)
	return errX == nil && errY == nil && bytes.Equal(x, y)
}
