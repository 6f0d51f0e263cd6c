package safehttp

import (
	"net/netip"
	"strings"
	"testing"
)

func TestIsPublic(t *testing.T) {
	const special = `
		0.0.0.0 0.255.255.255 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 127.255.0.1
		168.63.129.16 169.254.0.0 169.254.255.255 172.16.0.0 172.31.255.255 192.0.0.9 192.0.2.1
		192.31.196.1 192.52.193.1 192.88.99.1 192.168.255.255 192.175.48.1 198.18.0.0 198.19.255.255
		198.51.100.1 203.0.113.1 224.0.0.1 239.255.255.255 240.0.0.1 255.255.255.255
		:: ::1 ::10.0.0.1 ::ffff:10.0.0.1 ::ffff:11.0.0.1 ::ffff:0:a00:1 64:ff9b::a00:1 64:ff9b:1::1
		100::1 100:0:0:1::1 2001::1 2001:2::1 2001:1ff::1 2001:db8::1 2002:a00:1::1 2620:4f:8000::1
		3fff:fff::1 5f00::1 fc00::1 fdff::1 fe80::1 fec0::1 ff02::1 fe80::1%eth0 2600::1%eth0`
	const public = `
		1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0
		192.0.1.0 192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255 2001:200::1 2003::1 2600::1`
	for list, want := range map[string]bool{special: false, public: true} {
		for addr := range strings.FieldsSeq(list) {
			if got := isPublic(netip.MustParseAddr(addr)); got != want {
				t.Errorf("isPublic(%s) = %t", addr, got)
			}
		}
	}
	if isPublic(netip.Addr{}) {
		t.Error("the zero address is public")
	}
}

func TestIsPublicOrLoopback(t *testing.T) {
	for addr, want := range map[string]bool{
		"127.0.0.1": true, "::1": true, publicIP: true,
		privateIP: false, "0.0.0.0": false, "::1%lo": false, "::ffff:127.0.0.1": false,
	} {
		if got := isPublicOrLoopback(netip.MustParseAddr(addr)); got != want {
			t.Errorf("isPublicOrLoopback(%s) = %t", addr, got)
		}
	}
}

func TestIsPublicName(t *testing.T) {
	for name, want := range map[string]bool{
		"example.com": true, "A-1.Example.COM.": true, "xn--e1afmkfd.xn--p1ai": true,
		"": false, "wiki": false, "wiki.": false, "localhost.": false, "a.localhost": false,
		"db.corp.INTERNAL": false, "printer.local.": false, "router.home.arpa": false,
		"127.1": false, "2130706433": false, "0x7f.0x1": false, "0177.0.0.1": false, "１２７.０.０.１": false,
	} {
		if got := isPublicName(name); got != want {
			t.Errorf("isPublicName(%q) = %t", name, got)
		}
	}
}
