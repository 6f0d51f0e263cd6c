package token

// ProbeID is the subject and client of the tokens with which emas itself looks
// at a server. No client can be listed under it, because of the colon.
const ProbeID = "emas:probe"

// IsProbe reports whether the token is one of those. It has no scope and no role.
func (c *Claims) IsProbe() bool { return c.ClientID == ProbeID }
