package backoff

import "time"

var (
	// Reconcile is for a failed reconcile of any kind but an OperatorToken. The Supervisor applies it.
	Reconcile = Policy{First: 100 * time.Millisecond, Max: 30 * time.Second}

	// OperatorToken is the same for an OperatorToken, unless its config has a reconciliationPolicy.
	OperatorToken = Policy{First: time.Second, Max: 30 * time.Second}

	// Database is for a database that cannot be read, unless its config has a
	// reconciliationPolicy. The poller applies it.
	Database = Policy{First: time.Second, Max: 10 * time.Second}

	// Pods is for a TokenConsumer that waits for pods to end. Pods are not watched, and a
	// workload does not change when its last terminating pod ends.
	Pods = Policy{First: 250 * time.Millisecond, Max: 5 * time.Second}

	// Repairs is for a write that costs little, and that readers may be waiting for.
	Repairs = RepairPace{
		Burst: 10, Policy: Policy{First: time.Second, Max: 30 * time.Second}, Memory: time.Minute,
		Advice: "look for a controller, a sync or a mutating webhook that changes it",
	}

	// Restarts is slow, since each repair of a pod template restarts the workload. Its
	// memory is long, since an operator may put the template back only at its next resync.
	Restarts = RepairPace{
		Burst: 2, Policy: Policy{First: 5 * time.Second, Max: time.Hour}, Memory: time.Hour,
		Advice: "older tokens stay held; if an operator owns the workload, use podSelector instead of workloadRef",
	}
)

// Mint returns the policy for the mint after one that failed. configured is the config's
// reconciliationPolicy. The token controller applies it.
//
// A token whose Secret cannot be written has been minted for nothing. If that keeps
// happening although a dry run passes, the delay grows further than usual.
func Mint(configured Policy, lostItsSecret bool) Policy {
	p := configured.Or(OperatorToken)
	if lostItsSecret {
		p.Max = max(p.Max, 5*time.Minute)
	}
	return p
}
