package record

// A Cause says why a key is minted or revoked, or a user is changed. Records, events, metrics and
// audit entries carry it, so the values cannot change.
type Cause string

// The causes. docs/monitoring.md explains each.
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
	CauseVanished       Cause = "Vanished"
	CauseOffboarded     Cause = "Offboarded"
	CauseRevokeKeys     Cause = "RevokeKeys"
	CauseReturned       Cause = "Returned"
	CauseExchanged      Cause = "Exchanged"
)

// The causes that a mint and a revocation can have. The metrics start each at 0.
var (
	MintCauses       = append([]Cause{CauseInitial, CauseRenewal, CauseRotateAt, CauseSpecChanged, CauseSecretDeleted}, deadCauses...)
	RevocationCauses = append([]Cause{CauseStray, CauseDeleted, CauseVanished, CauseOffboarded, CauseReturned, CauseSpecChanged}, deadCauses...)
	// A current token that becomes owed is both revoked and replaced, for the same cause.
	deadCauses = []Cause{CauseLost, CauseExpired, CauseRevokeAt, CauseGrantWithdrawn, CauseRevokeKeys, CauseReplaced}
)
