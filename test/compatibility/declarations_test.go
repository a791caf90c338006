package compatibility

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
)

// A break is declared in the section "## Unreleased" of CHANGELOG.md. A "###" heading comes first,
// then the upgrade step, and then a code block in the language "breaks". That block has
// the line of each break that the step covers, exactly as the comparison words it.

const (
	fence       = "```"
	breaksFence = fence + "breaks"
)

// A declaration is one line of a breaks block.
type declaration struct {
	line string
	// hasStep is set if there is text between a "###" heading and the block.
	hasStep bool
}

// readDeclarations returns those of the unreleased changes. An earlier release's
// declarations were about the release before it, and allow nothing now.
func readDeclarations(changelog string) []declaration {
	var declarations []declaration
	var isUnreleased, isUnderStepHeading, hasStep bool
	// openFence is the first line of the code block that a line is in, or "".
	var openFence string
	for line := range strings.Lines(changelog) {
		line = strings.TrimSpace(line)
		switch {
		case line == "":
		case openFence != "" && line == fence:
			openFence = ""
		case openFence == breaksFence:
			if isUnreleased {
				declarations = append(declarations, declaration{line: line, hasStep: hasStep})
			}
		case openFence != "":
			hasStep = isUnderStepHeading
		case strings.HasPrefix(line, fence):
			openFence = line
		case strings.HasPrefix(line, "## "):
			isUnreleased, isUnderStepHeading, hasStep = line == "## Unreleased", false, false
		case strings.HasPrefix(line, "### "):
			isUnderStepHeading, hasStep = true, false
		default:
			hasStep = isUnderStepHeading
		}
	}
	return declarations
}

// checkDeclarations returns a fault for each break that is not declared, and for
// each declaration that lacks a step or matches no break.
func checkDeclarations(breaks []string, declarations []declaration) []string {
	var faults []string
	for _, line := range breaks {
		if !slices.ContainsFunc(declarations, func(d declaration) bool { return d.line == line }) {
			faults = append(faults, undeclared(line))
		}
	}
	for _, d := range declarations {
		if !d.hasStep {
			faults = append(faults, withoutStep(d.line))
		}
		if !slices.Contains(breaks, d.line) {
			faults = append(faults, withoutBreak(d.line))
		}
	}
	return faults
}

func undeclared(line string) string {
	return fmt.Sprintf("found a break that CHANGELOG.md does not declare, want it undone, or declared as CONTRIBUTING.md describes:\n%s", line)
}

func withoutStep(line string) string {
	return fmt.Sprintf("CHANGELOG.md declares a break without an upgrade step, want a ### heading and the step above its block:\n%s", line)
}

func withoutBreak(line string) string {
	return fmt.Sprintf("CHANGELOG.md declares a break that the comparison does not find, want only lines that it prints:\n%s", line)
}

func TestOnlyABreakThatIsDeclaredWithAStepIsAllowed(t *testing.T) {
	const (
		field, goName = "K/v1.spec: a is gone", "apis/v1: Spec.A: removed"
		unreleased    = "# Changelog\n\n## Unreleased\n\n"
		step          = "### Replace a\n\nSet b instead.\n\n"
	)
	block := func(lines ...string) string {
		return breaksFence + "\n" + strings.Join(lines, "\n") + "\n" + fence + "\n"
	}
	for name, tc := range map[string]struct {
		changelog    string
		breaks, want []string
	}{
		"NoBreak":               {unreleased + step, nil, nil},
		"Declared":              {unreleased + step + block(field), []string{field}, nil},
		"OneStepForTwo":         {unreleased + step + block(field, goName), []string{field, goName}, nil},
		"AStepForEach":          {unreleased + step + block(field) + step + block(goName), []string{field, goName}, nil},
		"CommandsAreAStep":      {unreleased + "### Replace a\n```sh\n## A comment\nkubectl\n```\n" + block(field), []string{field}, nil},
		"Undeclared":            {unreleased + step, []string{field}, []string{undeclared(field)}},
		"OnlyOneOfTwo":          {unreleased + step + block(field), []string{field, goName}, []string{undeclared(goName)}},
		"OnlyMentioned":         {unreleased + step + field, []string{field}, []string{undeclared(field)}},
		"PartOfTheLine":         {unreleased + step + block("K/v1"), []string{field}, []string{undeclared(field), withoutBreak("K/v1")}},
		"UnderAnEarlierRelease": {unreleased + "## abc1234\n" + step + block(field, goName), []string{field}, []string{undeclared(field)}},
		"NoStep":                {unreleased + "### Replace a\n\n" + block(field), []string{field}, []string{withoutStep(field)}},
		"NoHeading":             {unreleased + "Some introduction.\n" + block(field), []string{field}, []string{withoutStep(field)}},
		"AnotherHeadingsStep":   {unreleased + step + "### Other\n" + block(field), []string{field}, []string{withoutStep(field)}},
		"NoSuchBreak":           {unreleased + step + block(field), nil, []string{withoutBreak(field)}},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := gocmp.Diff(tc.want, checkDeclarations(tc.breaks, readDeclarations(tc.changelog))); diff != "" {
				t.Errorf("faults: -want +got:\n%s", diff)
			}
		})
	}
}
