package plugin

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"
)

// A format is the value of --output. The zero value is the one for people.
type format struct {
	name    string
	allowed []string
}

func addFormatFlag(cmd *cobra.Command, allowed ...string) *format {
	f := &format{allowed: allowed}
	cmd.Flags().VarP(f, "output", "o", "Output format: "+strings.Join(allowed, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)))
	return f
}

func (f *format) String() string { return f.name }
func (f *format) Type() string   { return "format" }

func (f *format) Set(name string) error {
	if f.name = strings.ToLower(name); !slices.Contains(f.allowed, f.name) {
		return fmt.Errorf("use one of %s", strings.Join(f.allowed, ", "))
	}
	return nil
}

func (f *format) isDocument() bool { return f.name == "json" || f.name == "yaml" }

// A document is the answer in JSON or YAML.
type document[K any] struct {
	Complete bool `json:"complete"`
	// Gaps say why it is not.
	Gaps gaps `json:"gaps,omitempty"`
	Keys []K  `json:"keys"`
}

func printDocument[K any](w io.Writer, f *format, keys []K, missing gaps) error {
	encoded, err := json.MarshalIndent(document[K]{Complete: len(missing) == 0, Gaps: missing, Keys: append([]K{}, keys...)}, "", "  ")
	if err != nil {
		return err
	}
	// JSON escapes only some of what a terminal acts on.
	var text []byte
	for line := range strings.SplitSeq(string(encoded), "\n") {
		text = fmt.Appendln(text, escapeUnprintable(line, `\\`))
	}
	if f.name == "yaml" {
		if text, err = yaml.JSONToYAML(text); err != nil {
			return err
		}
	}
	_, err = w.Write(text)
	return err
}

// printCSV has whole times, and a line for each gap, so that the file itself says what it lacks.
func printCSV(w io.Writer, keys []key, missing gaps, withHeader bool) error {
	header := []string{"id", "state", "user", "roles", "organizations", "scopes", "created", "last_used", "expires", "namespace", "resource", "deployment", "note"}
	var rows [][]string
	if withHeader {
		rows = append(rows, header)
	}
	for _, k := range keys {
		rows = append(rows, []string{
			k.ID, string(k.State), k.User, strings.Join(k.Roles, " "), strings.Join(k.memberships(), " "), strings.Join(k.Scopes, " "),
			timestamp(k.CreatedAt), timestamp(k.LastUsedAt), timestamp(k.ExpiresAt), k.Namespace, k.Resource, k.DeploymentID, "",
		})
	}
	for _, gap := range missing {
		row := make([]string, len(header))
		row[slices.Index(header, "state")], row[slices.Index(header, "note")] = "Incomplete", gap
		rows = append(rows, row)
	}
	return csv.NewWriter(w).WriteAll(mapCells(rows, spreadsheetText))
}

// A table says which columns people get.
type table struct {
	withHeader, withNamespace, isWide bool
	now                               time.Time
}

func (t table) print(w io.Writer, keys []key) error {
	type column struct {
		title   string
		isShown bool
		cell    func(k key) string
	}
	columns := slices.DeleteFunc([]column{
		{"NAMESPACE", t.withNamespace, func(k key) string { return k.Namespace }},
		{"ID", true, func(k key) string { return k.ID }},
		{"STATE", true, func(k key) string { return string(k.State) }},
		{"USER", true, func(k key) string { return k.User }},
		{"ROLES", true, func(k key) string { return strings.Join(k.allRoles(), ",") }},
		{"SCOPES", true, func(k key) string { return strings.Join(k.Scopes, ",") }},
		{"AGE", true, func(k key) string { return since(k.CreatedAt, t.now) }},
		{"LAST-USED", true, func(k key) string { return since(k.LastUsedAt, t.now) }},
		{"EXPIRES-IN", true, func(k key) string { return until(k.ExpiresAt, t.now) }},
		{"RESOURCE", true, func(k key) string { return k.Resource }},
		{"ORGANIZATIONS", t.isWide, func(k key) string { return strings.Join(k.memberships(), ",") }},
		{"HELD-BY", t.isWide, func(k key) string { return strings.Join(k.HeldBy, ",") }},
		{"DEPLOYMENT", t.isWide, func(k key) string { return k.DeploymentID }},
	}, func(c column) bool { return !c.isShown })

	rows := make([][]string, len(keys)+1)
	for _, c := range columns {
		rows[0] = append(rows[0], c.title)
		for i, k := range keys {
			rows[i+1] = append(rows[i+1], cmp.Or(c.cell(k), none))
		}
	}
	if !t.withHeader {
		rows = rows[1:]
	}
	return printAligned(w, rows)
}

func printAligned(w io.Writer, rows [][]string) error {
	aligned := printers.GetNewTabWriter(w)
	for _, row := range mapCells(rows, plain) {
		if _, err := fmt.Fprintln(aligned, strings.Join(row, "\t")); err != nil {
			return err
		}
	}
	return aligned.Flush()
}

// mapCells changes the rows in place, and returns them.
func mapCells(rows [][]string, change func(string) string) [][]string {
	for _, row := range rows {
		for i := range row {
			row[i] = change(row[i])
		}
	}
	return rows
}
