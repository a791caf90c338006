package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

type revokeOptions struct {
	yes, otherKeys bool
	timeout        time.Duration
}

func (p *plugin) revokeCommand() *cobra.Command {
	var o revokeOptions
	cmd := &cobra.Command{
		Use:   "revoke (ID... | - | RESOURCE)",
		Short: "End keys now, and wait until the database has confirmed that",
		Long: `Say what will end, ask, and wait until Coder's database has confirmed that it is gone.

For a resource, or the ID of one of its tokens, this sets revokeAt. That ends all the resource's tokens, and the keys
that someone may have made with them, and publishes a new token. Any other key ends alone, through its config's revokeKeys.
So does one token of a TokenExchange.

Only the exit code 0 means revoked.`,
		Example: `  # A token that has leaked, by its ID or as a whole
  kubectl coder-token revoke Xk3pQ9aB1c
  kubectl coder-token revoke - --yes < leaked.txt

  # Every token of a resource
  kubectl coder-token revoke controlplane/coder --namespace coder`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: p.completeWith(completeResources, completeKeyIDs),
		RunE:              func(cmd *cobra.Command, args []string) error { return p.revoke(cmd.Context(), args, o) },
	}
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "Do not ask")
	cmd.Flags().BoolVar(&o.otherKeys, "other-keys", false, "End the user's other keys too, also for a key that no resource has; this changes a resource's otherKeys from Keep to Revoke")
	cmd.Flags().BoolP("all-namespaces", "A", true, "Search all namespaces for an ID, which is the default")
	addTimeoutFlag(cmd, &o.timeout)
	return cmd
}

// A revocation is one request to the provider.
type revocation interface {
	// describe says what will end.
	describe(w io.Writer)
	request(ctx context.Context) error
	// check returns what the request still waits for, or "" once the database has confirmed it.
	check(ctx context.Context) (string, error)
	// keys names what it ends.
	keys() string
}

func (p *plugin) revoke(ctx context.Context, args []string, o revokeOptions) error {
	if _, isTerminal := p.terminal(); slices.Contains(args, "-") && !isTerminal && !o.yes {
		return failf(exitUsage, "the standard input has the token, so it cannot have your answer too; add --yes, or give the ID")
	}
	revocations, err := p.planRevocations(ctx, args, o)
	if err != nil {
		return err
	}
	for _, r := range revocations {
		r.describe(p.Out)
	}
	if !o.yes && !p.agrees() {
		return errors.New("nothing was done, since you did not answer yes; in a script, add --yes")
	}

	// One request that is refused stops no other.
	var refusals []error
	pending := slices.DeleteFunc(revocations, func(r revocation) bool {
		err := r.request(ctx)
		refusals = append(refusals, err)
		return err != nil
	})
	waitingFor := p.await(ctx, o.timeout, func(ctx context.Context) (string, error) { return p.checkRevocations(ctx, &pending) })
	if waitingFor == "" {
		return errors.Join(refusals...)
	}
	var unconfirmed []string
	for _, r := range pending {
		unconfirmed = append(unconfirmed, r.keys())
	}
	return errors.Join(append(refusals, failf(exitUnconfirmed,
		"%s may still be valid: the provider keeps trying, and was waiting for %s", strings.Join(unconfirmed, ", and "), waitingFor))...)
}

// checkRevocations drops the revocations that are confirmed, and returns what the first of the others waits for.
func (p *plugin) checkRevocations(ctx context.Context, pending *[]revocation) (waitingFor string, err error) {
	*pending = slices.DeleteFunc(*pending, func(r revocation) bool {
		next, checkErr := r.check(ctx)
		isConfirmed := next == "" && checkErr == nil
		if isConfirmed {
			say(p.Out, "Revoked %s. The database has confirmed it.", r.keys())
		} else if waitingFor == "" && err == nil {
			waitingFor, err = next, checkErr
		}
		return isConfirmed
	})
	return waitingFor, err
}

func (p *plugin) agrees() bool {
	_, _ = io.WriteString(p.ErrOut, "Revoke? [y/N] ")
	var answer string
	_, err := fmt.Fscanln(io.LimitReader(p.In, maxInput), &answer)
	return err == nil && slices.Contains([]string{"y", "yes"}, strings.ToLower(answer))
}

// planRevocations changes nothing. It fails if any argument is unknown.
func (p *plugin) planRevocations(ctx context.Context, args []string, o revokeOptions) ([]revocation, error) {
	if namesExchange(args) {
		c, e, err := p.openExchange(ctx, args)
		return []revocation{&revokeExchanged{plugin: p, cluster: c, exchange: e}}, err
	}
	// A name alone is not taken for a resource, since ten letters can be either.
	if kind, _, _ := strings.Cut(args[0], "/"); kindNamed(kind) != "" {
		c, r, err := p.openResource(ctx, args)
		if err != nil {
			return nil, err
		}
		inv, err := c.readInventory(ctx, c.namespace)
		if err != nil {
			return nil, err
		}
		plan := &revocationPlan{plugin: p, cluster: c, options: o, inventory: inv, known: inv.keys(c.now())}
		return plan.finish(plan.addResource(r))
	}

	ids := make([]string, len(args))
	for i, arg := range args {
		var err error
		if ids[i], err = p.readKeyID(arg); exitCodeOf(err) == exitUsage && arg != "-" {
			return nil, failf(exitUsage, "%v; for a resource, write %s/NAME or %s/NAME", err, planeKind, tokenKind)
		} else if err != nil {
			return nil, err
		}
	}
	c, err := p.connect()
	if err != nil {
		return nil, err
	}
	inv, err := c.readWidestInventory(ctx)
	if err != nil {
		return nil, err
	}
	plan := &revocationPlan{plugin: p, cluster: c, options: o, inventory: inv, known: inv.keys(c.now())}
	return plan.finish(plan.addIDs(ctx, ids))
}
