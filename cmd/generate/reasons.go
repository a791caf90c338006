package main

import (
	"bytes"
	"fmt"
	"go/format"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

var reasonDeclaration = regexp.MustCompile(`xpv2\.ConditionReason = "(\w+)"`)

// writeReasons declares each of the API's reasons as an untyped constant.
func writeReasons(path string) error {
	sources, err := filepath.Glob("apis/*/*/*.go")
	if err != nil {
		return err
	}
	var reasons []string
	for _, source := range sources {
		text, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		for _, match := range reasonDeclaration.FindAllSubmatch(text, -1) {
			reasons = append(reasons, string(match[1]))
		}
	}
	slices.Sort(reasons)

	var code bytes.Buffer
	code.WriteString("// Code generated from apis/ by `make generate`. DO NOT EDIT.\n\npackage problem\n\n")
	code.WriteString("// docs/reasons.md explains each reason.\nconst (\n")
	for _, name := range reasons {
		fmt.Fprintf(&code, "%s = %q\n", name, name)
	}
	code.WriteString(")\n")
	formatted, err := format.Source(code.Bytes())
	if err != nil {
		return fmt.Errorf("cannot format the reasons: %w", err)
	}
	return os.WriteFile(path, formatted, 0o644)
}
