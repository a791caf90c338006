package plan

import (
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
)

// RestoreWait is how long a new resource whose external name is a token's ID waits
// for that token's Secrets before it mints. A restore creates objects in any order.
const RestoreWait = 10 * time.Second

type restoreWait struct {
	tokens        *keys.Inventory
	externalName  string
	deadline, now time.Time
}

// isOn reports whether the resource is new and already names a token that it
// does not have, as a restored one does until its Secrets are back.
func (w restoreWait) isOn() bool {
	return w.tokens.NewestDelivered == nil && w.externalName != "" && w.deadline.After(w.now)
}
