package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

func (p *plugin) whoisCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "whois (ID | -)",
		Short: "Say whose key this is, where it is published and what holds it",
		Long: `Say whose key this is, where it is published and what holds it. All namespaces are searched, unless you name one.

With -, it reads the ID or a whole token from the standard input, even from within a line of a log.
A token's secret half is never printed, and never sent anywhere.`,
		Example: `  # By the ten characters before the hyphen
  kubectl coder-token whois Xk3pQ9aB1c

  # By a whole token, which stays out of your shell's history
  kubectl coder-token whois - < leaked.txt`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: p.completeWith(completeKeyIDs),
	}
	f := addFormatFlag(cmd, "json", "yaml")
	cmd.Flags().BoolP("all-namespaces", "A", true, "Search all namespaces, which is the default")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return p.whois(cmd.Context(), args[0], f) }
	return cmd
}

// A tracedKey is a key with the places that it has reached.
type tracedKey struct {
	key

	// PublishedIn has the names of Secrets, and ReadBy those of TokenConsumers, in the key's namespace.
	PublishedIn []string `json:"publishedIn,omitempty"`
	ReadBy      []string `json:"readBy,omitempty"`
}

func (p *plugin) whois(ctx context.Context, arg string, f *format) error {
	id, err := p.readKeyID(arg)
	if err != nil {
		return err
	}
	c, err := p.connect()
	if err != nil {
		return err
	}
	inv, err := c.readWidestInventory(ctx)
	if err != nil {
		return err
	}
	found, err := p.findKey(inv, inv.keys(c.now()), id)
	if err != nil {
		return err
	}

	var missing gaps
	traced := make([]tracedKey, len(found))
	for i, k := range found {
		if traced[i], err = c.trace(ctx, k, &missing); err != nil {
			return err
		}
	}
	if f.isDocument() {
		err = printDocument(p.Out, f, traced, missing)
	} else {
		err = printAligned(p.Out, describeKeys(traced, c.now()))
	}
	if err != nil {
		return err
	}
	return missing.report(p.ErrOut)
}

// findKey returns all that claim to be the key with an ID. Usually that is one.
func (p *plugin) findKey(inv *inventory, keys []key, id string) ([]key, error) {
	if found := keysWhere(keys, func(k key) bool { return k.ID == id }); len(found) > 0 {
		return found, nil
	}
	inv.gaps().print(p.ErrOut)
	where := "this cluster"
	if inv.namespace != "" {
		where = "namespace " + inv.namespace
	}
	return nil, failf(exitUnknown, "key %s is unknown in %s, and may still be valid: it may be a person's, of another Coder, or only seconds old", id, where)
}

func (c *cluster) trace(ctx context.Context, k key, missing *gaps) (tracedKey, error) {
	traced := tracedKey{key: k}
	if k.token == nil {
		return traced, nil
	}
	if ref := k.token.Spec.WriteConnectionSecretToRef; ref != nil && k.IsCurrent && k.token.Status.AtProvider.SecretUID != "" {
		traced.PublishedIn = []string{string(ref.Name)}
	}
	publications, consumers, err := c.listReaders(ctx, k.Namespace, missing)
	for _, publication := range publications {
		if publication.Status.TokenID == k.ID {
			traced.PublishedIn = append(traced.PublishedIn, publication.Status.SecretName)
		}
	}
	for _, consumer := range consumers {
		if consumer.Status.AppliedTokenID == k.ID {
			traced.ReadBy = append(traced.ReadBy, consumer.Name)
		}
	}
	return traced, err
}

// listReaders returns the resources that pass a namespace's tokens on.
func (c *cluster) listReaders(ctx context.Context, namespace string, missing *gaps) ([]v1alpha1.TokenPublication, []v1alpha1.TokenConsumer, error) {
	var publications v1alpha1.TokenPublicationList
	var consumers v1alpha1.TokenConsumerList
	err := errors.Join(
		c.listIfAllowed(ctx, "TokenPublications", &publications, namespace, missing),
		c.listIfAllowed(ctx, "TokenConsumers", &consumers, namespace, missing))
	return publications.Items, consumers.Items, err
}

// describeKeys returns a label and a value for each fact, and an empty row between two keys.
func describeKeys(keys []tracedKey, now time.Time) [][]string {
	ago := func(t *metav1.Time) string {
		if t == nil {
			return "never"
		}
		return fmt.Sprintf("%s (%s ago)", timestamp(t), since(t, now))
	}
	var rows [][]string
	for _, k := range keys {
		rows = append(rows, [][]string{
			nil,
			{"ID:", k.ID},
			{"State:", k.describeState()},
			{"User:", cmp.Or(k.User, "not known while the database cannot be read")},
			{"Roles:", joinOrNone(k.Roles, ", ")},
			{"Organizations:", joinOrNone(k.memberships(), ", ")},
			{"Scopes:", joinOrNone(k.Scopes, ", ")},
			{"Created:", ago(k.CreatedAt)},
			{"Last used:", ago(k.LastUsedAt) + "; Coder updates this at most once an hour"},
			{"Expires:", fmt.Sprintf("%s (in %s)", timestamp(k.ExpiresAt), until(k.ExpiresAt, now))},
			{"Deployment:", k.DeploymentID},
			{"Namespace:", k.Namespace},
			{"Resource:", k.Resource},
			{"Listed by:", someOf(k.ListedBy)},
			{"Published in:", prefixEach("Secret/", k.PublishedIn)},
			{"Read by:", prefixEach("TokenConsumer/", k.ReadBy)},
			{"Held by:", strings.Join(k.HeldBy, ", ")},
		}...)
	}
	return slices.DeleteFunc(rows[1:], func(row []string) bool { return row != nil && row[1] == "" })
}

func prefixEach(prefix string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return prefix + strings.Join(names, ", "+prefix)
}
