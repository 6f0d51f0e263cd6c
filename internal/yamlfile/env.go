package yamlfile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// envReference matches the escape $${, a whole ${NAME}, or else a stray ${.
var envReference = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*\})?`)

// expandEnv replaces each ${NAME} in text, and does not look into what it puts
// there. Its errors continue a sentence that starts with the value's path.
func expandEnv(text string, lookup func(string) (string, bool)) (string, error) {
	var err error
	expanded := envReference.ReplaceAllStringFunc(text, func(reference string) string {
		switch {
		case err != nil:
			return ""
		case reference == "$${":
			return "${"
		case reference == "${":
			err = errors.New(`has a "${" that names no variable; write ${NAME}, or $${ for the characters themselves`)
			return ""
		}
		name := strings.Trim(reference, "${}")
		value, set := lookup(name)
		if !set {
			err = fmt.Errorf("needs the environment variable %s, which is not set", name)
		} else if value == "" {
			err = fmt.Errorf("needs the environment variable %s, which is empty", name)
		}
		return value
	})
	return expanded, err
}
