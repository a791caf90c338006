package plugin

import (
	"context"
	"fmt"
	"slices"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

func (p *plugin) rotateCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "rotate RESOURCE",
		Short: "Replace a token, and wait until the new one is published",
		Long: `Set rotateAt on a ControlPlane or an OperatorToken, and wait until the new token is published.

The old token stays valid for the overlap, so no request fails. For a token that has leaked, use revoke.`,
		Example:           `  kubectl coder-token rotate controlplane/coder --namespace coder`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: p.completeWith(completeResources),
		RunE:              func(cmd *cobra.Command, args []string) error { return p.rotate(cmd.Context(), args, timeout) },
	}
	addTimeoutFlag(cmd, &timeout)
	return cmd
}

func (p *plugin) rotate(ctx context.Context, args []string, timeout time.Duration) error {
	c, r, err := p.openResource(ctx, args)
	if err != nil {
		return err
	}
	if why := r.whyNoMint(); why != "" {
		return fmt.Errorf("cannot rotate %s, since %s", r, why)
	}
	at := r.coveringTime(c.now())
	p.warnOfSchedule("rotateAt", r.settings().RotateAt, at)
	if err := c.patch(ctx, r.object(), func() { r.settings().RotateAt = v1alpha1.NewTime(at) }); err != nil {
		return fmt.Errorf("cannot set rotateAt on %s: %w", r, err)
	}

	waitingFor := p.await(ctx, timeout, func(ctx context.Context) (string, error) {
		err := c.refreshResource(ctx, r)
		return r.rotationWaitsFor(at), err
	})
	if waitingFor != "" {
		return failf(exitUnconfirmed, "the rotation of %s is asked for, and still waits for %s; the old token stays valid meanwhile", r, waitingFor)
	}
	current := r.serving().Status.AtProvider
	say(p.Out, "Rotated %s. Token %s is published.", r, current.ID)
	for _, k := range keysWhere(r.keys(), func(k key) bool { return !k.IsCurrent && k.RevokeAfter != nil }) {
		say(p.Out, "Token %s stays valid until %s, and for as long as something holds it.", k.ID, timestamp(k.RevokeAfter))
	}
	return nil
}

// warnOfSchedule says so if a field had a time that was still to come.
func (p *plugin) warnOfSchedule(field string, scheduled v1alpha1.Time, next time.Time) {
	if at, err := scheduled.Parse(); err == nil && at.After(next) {
		say(p.ErrOut, "This replaces the %s %s. Set that again afterwards if you still want it.", field, scheduled)
	}
}

// serving returns the OperatorToken whose token is published, or nil.
func (r *resource) serving() *v1alpha1.OperatorToken {
	i := slices.IndexFunc(r.tokens, func(t v1alpha1.OperatorToken) bool {
		return r.plane == nil || t.Status.AtProvider.DeploymentID == r.plane.Status.DeploymentID
	})
	if i < 0 {
		return nil
	}
	return &r.tokens[i]
}

// rotationWaitsFor returns "" once every Secret has a token from after a rotateAt.
func (r *resource) rotationWaitsFor(rotateAt time.Time) string {
	t := r.serving()
	if t == nil {
		return "the ControlPlane to publish a token" + because(r.plane.Status.ConditionedStatus)
	}
	at := t.Status.AtProvider
	// The overlap of a token starts when no published Secret has it any more.
	isStillPublished := func(old v1alpha1.RetiringToken) bool { return old.RevokeAfter == nil && old.State != v1alpha1.KeyOwed }
	switch {
	case at.CreatedAt == nil || !at.CreatedAt.After(rotateAt):
		return "a new token" + because(t.Status.ConditionedStatus)
	case t.GetCondition(xpv2.TypeReady).Status != corev1.ConditionTrue, slices.ContainsFunc(at.Retiring, isStillPublished):
		return fmt.Sprintf("token %s to reach every Secret%s", at.ID, because(t.Status.ConditionedStatus))
	case r.plane != nil && r.plane.Status.OperatorTokenID != at.ID:
		return fmt.Sprintf("the ControlPlane to report token %s%s", at.ID, because(r.plane.Status.ConditionedStatus))
	}
	return ""
}
