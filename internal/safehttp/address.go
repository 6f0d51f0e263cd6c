package safehttp

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// Public IPv6 hosts all lie in this block. That alone rules out the mapped,
// NAT64, unique-local, link-local and multicast ranges.
var globalUnicast = netip.MustParsePrefix("2000::/3")

// specialUse is the rest of IANA's special-purpose address registries.
var specialUse = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),         // this network
	netip.MustParsePrefix("10.0.0.0/8"),        // private
	netip.MustParsePrefix("100.64.0.0/10"),     // carrier-grade NAT
	netip.MustParsePrefix("127.0.0.0/8"),       // loopback
	netip.MustParsePrefix("168.63.129.16/32"),  // in no registry, but Azure's host agent
	netip.MustParsePrefix("169.254.0.0/16"),    // link-local, with cloud metadata
	netip.MustParsePrefix("172.16.0.0/12"),     // private
	netip.MustParsePrefix("192.0.0.0/24"),      // protocol assignments
	netip.MustParsePrefix("192.0.2.0/24"),      // documentation
	netip.MustParsePrefix("192.31.196.0/24"),   // AS112
	netip.MustParsePrefix("192.52.193.0/24"),   // multicast tunnels
	netip.MustParsePrefix("192.88.99.0/24"),    // 6to4 relays
	netip.MustParsePrefix("192.168.0.0/16"),    // private
	netip.MustParsePrefix("192.175.48.0/24"),   // AS112
	netip.MustParsePrefix("198.18.0.0/15"),     // benchmarks
	netip.MustParsePrefix("198.51.100.0/24"),   // documentation
	netip.MustParsePrefix("203.0.113.0/24"),    // documentation
	netip.MustParsePrefix("224.0.0.0/3"),       // multicast, reserved and broadcast
	netip.MustParsePrefix("2001::/23"),         // protocol assignments, with Teredo
	netip.MustParsePrefix("2001:db8::/32"),     // documentation
	netip.MustParsePrefix("2002::/16"),         // 6to4
	netip.MustParsePrefix("2620:4f:8000::/48"), // AS112
	netip.MustParsePrefix("3fff::/20"),         // documentation
}

func isPublic(addr netip.Addr) bool {
	// No prefix contains an address that has a zone, so those fail here too.
	if !addr.Is4() && !globalUnicast.Contains(addr) {
		return false
	}
	return !slices.ContainsFunc(specialUse, func(p netip.Prefix) bool { return p.Contains(addr) })
}

func isPublicOrLoopback(addr netip.Addr) bool {
	return isPublic(addr) || addr.IsLoopback() && !addr.Is4In6() && addr.Zone() == ""
}

func anyAddress(netip.Addr) bool { return true }

// checkAddresses refuses a host for even one bad address among good ones: no
// honest public host has such records.
func checkAddresses(host string, addrs []netip.Addr, allowed func(netip.Addr) bool) error {
	for _, addr := range addrs {
		if !allowed(addr) {
			return fmt.Errorf("%w: %q has the special-use address %s", ErrRefused, host, addr)
		}
	}
	return nil
}

// The last label starts with a letter, or a proxy might read the name as an
// address: 127.1 and 0x7f.0x1 both mean loopback to a C resolver.
var dottedName = regexp.MustCompile(`^([a-z0-9_-]+\.)+[a-z][a-z0-9-]*$`)

var localSuffixes = []string{".arpa", ".internal", ".local", ".localdomain", ".localhost"}

// isPublicName reports whether host could be a name in the public DNS.
func isPublicName(host string) bool {
	name := strings.TrimSuffix(strings.ToLower(host), ".")
	return dottedName.MatchString(name) &&
		!slices.ContainsFunc(localSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}
