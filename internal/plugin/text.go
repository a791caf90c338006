package plugin

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
)

// Names and messages come from Coder's database, or from whoever may write a resource. None of them
// may move a terminal's cursor, forge a line, or run in a spreadsheet.

// plain returns a text in which every character that a terminal would not just show is spelt out.
func plain(text string) string { return escapeUnprintable(text, `\`) }

func escapeUnprintable(text, backslash string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(backslash + strings.Trim(strconv.QuoteRuneToASCII(r), `'\`))
		}
	}
	return b.String()
}

// say prints one line.
func say(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(w, plain(fmt.Sprintf(format, args...)))
}

var (
	// Some spreadsheets split a line at semicolons, so a formula can start there too.
	startOfFormula = regexp.MustCompile(`(^|;)([ "]*[=+\-@])`)
	numberOrDate   = regexp.MustCompile(`^[0-9][-0-9eE.]*$`)
)

// spreadsheetText returns a cell that a spreadsheet neither computes nor converts.
func spreadsheetText(text string) string {
	if numberOrDate.MatchString(text) {
		return "'" + text
	}
	return startOfFormula.ReplaceAllString(plain(text), "$1'$2")
}

// withoutSecretHalves is for an error, which may quote an argument.
func withoutSecretHalves(text string) string { return wholeToken.ReplaceAllString(text, "$1-...") }

const none = "<none>"

func joinOrNone(items []string, separator string) string {
	if len(items) == 0 {
		return none
	}
	return strings.Join(items, separator)
}

// someOf keeps a line short, however many things it is about.
func someOf(items []string) string {
	const most = 20
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}

// timestamp returns "" for no time.
func timestamp(t *metav1.Time) string {
	if t == nil {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// since and until give a span as kubectl does.
func since(t *metav1.Time, now time.Time) string {
	if t == nil {
		return none
	}
	return duration.HumanDuration(max(0, now.Sub(t.Time)))
}

func until(t *metav1.Time, now time.Time) string {
	if t == nil {
		return none
	}
	return duration.HumanDuration(max(0, t.Sub(now)))
}
