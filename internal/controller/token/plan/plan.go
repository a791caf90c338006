// Package plan holds every rule about an OperatorToken's tokens. It does no I/O
// and has no clock: Decide turns Facts into a Plan.
//
//   - revoke.go: when a token is revoked, and what must happen first
//   - mint.go: when a token is minted, and what blocks a mint
//   - user.go: when the user's roles are changed
//   - otherkeys.go: when the user's other keys are revoked
//   - publish.go: which Secrets are written and deleted
//   - adopt.go: what a restored resource takes over
//   - nextrecord.go: what the revocation record keeps
//   - deletion.go: what the deletion of a resource waits for
//   - unattended.go: where a withdrawn grant is enforced for a paused or absent resource
//   - report.go, measures.go: what status and the metrics say
//   - wake.go: when to decide again
//
// state.go and endpoints.go sort the facts by token and by address, and define the
// terms that the rules use.
package plan

import (
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish/naming"
)

// A Plan is what to do now. Each action rests on the facts alone, so any action
// may fail without making another one wrong. An action that must come after
// another is not in the plan until the facts show that the other is done.
type Plan struct {
	// CheckSecret asks for Facts.SecretCheck, CheckAccess for Facts.AccessCheck, and
	// ConfirmCopies for Facts.CopiesConfirmed.
	CheckSecret   bool
	CheckAccess   bool
	ConfirmCopies bool
	// Access is what CheckAccess is to ask about.
	Access coder.Access
	// deletionAwaitsCopies is set if ConfirmCopies is for more than the start of an overlap.
	deletionAwaitsCopies bool

	// Record is what the record should say, and SaveRecord is set if it does not.
	Record     record.Record
	SaveRecord bool
	// Abandoned are the tokens that Record gives up on, at retired addresses.
	Abandoned []Abandoned

	ChangeUser *UserChange
	Mint       *Mint
	// WriteTokenSecrets are token Secrets to create or repair.
	WriteTokenSecrets []TokenSecret
	// DeleteTokenSecrets are the IDs of the tokens whose Secrets are to be deleted.
	DeleteTokenSecrets []string
	Revocations        []Revocation

	// Published are the changes to the published Secrets.
	Published naming.Changes

	// ExternalName is what the resource's external name should be.
	ExternalName string
	// Wake is the next time at which the plan may change with no other cause, or zero.
	Wake   time.Time
	Report Report
}

// NeedsDatabase reports whether the plan is on its way to a write in a database.
func (p Plan) NeedsDatabase() bool {
	return p.CheckAccess || p.deletionAwaitsCopies || p.ChangeUser != nil || p.Mint != nil || len(p.DeleteTokenSecrets)+len(p.Revocations) > 0
}

// A Cause says why a token is minted or revoked. Events and metrics carry it, so
// the values cannot change.
type Cause string

// Why tokens are minted or revoked. docs/monitoring.md explains each.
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

// The causes that a mint and a revocation can have. The metrics start each at 0.
var (
	MintCauses       = append([]Cause{CauseInitial, CauseRenewal, CauseRotateAt, CauseSpecChanged, CauseSecretDeleted}, deadCauses...)
	RevocationCauses = append([]Cause{CauseStray, CauseDeleted}, deadCauses...)
	// A token that is dead is both revoked and replaced, for the cause that whyDead gives.
	deadCauses = []Cause{CauseLost, CauseExpired, CauseRevokeAt, CauseGrantWithdrawn, CauseReplaced}
)

// Decide returns what to do about a resource that is not being deleted.
func Decide(f Facts) Plan {
	s := newState(f)
	s.startOverlaps()
	s.findTokensToRevoke()
	s.rememberDeliveries()

	p := Plan{Record: s.nextRecord(), Abandoned: s.abandoned}
	// Until there is a token there is nothing to revoke, and no reason to store a password.
	p.SaveRecord = !p.Record.Equal(f.Record)
	if !f.RecordIsSaved {
		p.SaveRecord = len(p.Record.Tokens) > 0
	}
	s.planSecrets(&p)
	s.planUserChange(&p)
	s.planMint(&p)
	s.planRevocations(&p)

	p.Report = s.report(p.Record)
	p.Wake = s.nextWake()
	return p
}
