package plugin

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"
)

const pollInterval = 250 * time.Millisecond

func addTimeoutFlag(cmd *cobra.Command, timeout *time.Duration) {
	cmd.Flags().DurationVar(timeout, "timeout", 2*time.Minute, "How long to wait. The provider goes on afterwards.")
}

// await calls check until it returns "", and prints each new answer as what it is waiting for.
// It returns the last answer, which is not "" after a timeout or an interrupt.
func (p *plugin) await(ctx context.Context, timeout time.Duration, check func(context.Context) (string, error)) (waitingFor string) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	waitingFor = "the first answer"
	// The error only says that the time is up.
	_ = wait.PollUntilContextTimeout(ctx, pollInterval, timeout, true, func(ctx context.Context) (bool, error) {
		next, err := check(ctx)
		switch {
		case err != nil && ctx.Err() != nil:
			return false, ctx.Err()
		case err != nil:
			// The API server may be back in a moment.
			next = "Kubernetes: " + err.Error()
		}
		if next != waitingFor && next != "" {
			say(p.ErrOut, "Waiting for %s", next)
		}
		waitingFor = next
		return next == "", nil
	})
	return waitingFor
}
