package inventory

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	secretName = regexp.MustCompile(`(?i)(key|token|secret|passw(or)?d|credentials?|authorization|cookie|(^|[_-])(pat|pwd|pass|auth))$`)
	// A reference leaves the key in a variable or a prompt, in any client's syntax.
	reference = regexp.MustCompile(`\$\{[A-Za-z_][\w:.]*(-[A-Za-z][\w-]*)?(:-)?\}|^\$[A-Z_][A-Z0-9_]*$| \$[A-Z_][A-Z0-9_]*$|%[A-Z_][A-Z0-9_]{2,}%`)
	// A key shows by its issuer's prefix, or as the password in a URL.
	keyShape = regexp.MustCompile(`\b(sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abpr]-|AKIA|AIza|eyJ)[\w-]{12,}|://[^/\s:@]*:[^/\s@]+@`)
	// An assignment is NAME=VALUE or NAME: VALUE, in an argument or a URL's query.
	assignment = regexp.MustCompile(`([\w-]+)(?:=|: ?)([^&\s]+(?: [^&\s]+)?)`)
	// Some hosts make a long random segment of the path the key.
	secretPath = regexp.MustCompile(`/[A-Za-z0-9_=-]*([a-z][A-Z][0-9]|[0-9][A-Za-z][0-9])[A-Za-z0-9_=-]{20,}`)
)

// isKey judges a value, and the name that it is given under.
func isKey(name, value string) bool {
	value = strings.TrimSpace(reference.ReplaceAllString(value, ""))
	harmless := slices.Contains([]string{"", "bearer", "basic", "token", "true", "false", "null"}, strings.ToLower(value))
	return keyShape.MatchString(value) || secretName.MatchString(name) && !harmless
}

// holdsKey judges text that may have names and values within it.
func holdsKey(text string) bool {
	text = reference.ReplaceAllString(text, "")
	return keyShape.MatchString(text) || strings.Contains(text, "://") && secretPath.MatchString(text) ||
		slices.ContainsFunc(assignment.FindAllStringSubmatch(strings.NewReplacer("?", "&", "://", "&").Replace(text), -1), func(m []string) bool { return isKey(m[1], m[2]) })
}

// pastedKeys returns the places that seem to hold a key.
func (e entry) pastedKeys() (places []string) {
	note := func(place string, found bool) {
		if found {
			places = append(places, place)
		}
	}
	note("command", holdsKey(e.Command))
	note("url", holdsKey(e.address()))
	note("bearer_token", isKey("token", e.BearerToken))
	flag := ""
	for i, arg := range e.Args {
		isFlag := strings.HasPrefix(arg.text, "-")
		note(fmt.Sprintf("args[%d]", i), holdsKey(arg.text) || !isFlag && isKey(flag, arg.text))
		if flag = ""; isFlag && !strings.Contains(arg.text, "=") {
			flag = arg.text
		}
	}
	sections := map[string]map[string]scalar{"env": e.Env, "headers": e.Headers, "http_headers": e.HTTPHeaders, "oauth": e.OAuth, "auth": e.Auth}
	for _, section := range slices.Sorted(maps.Keys(sections)) {
		for _, name := range slices.Sorted(maps.Keys(sections[section])) {
			value := sections[section][name].text
			if holdsKey(name) { // a whole line was pasted as the name
				note(section, true)
			} else {
				note(section+"."+name, isKey(name, value) || holdsKey(value))
			}
		}
	}
	return places
}
