package safehttp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"
)

// A dialer connects only to addresses that it has checked.
type dialer struct {
	resolver Resolver
	connect  func(ctx context.Context, network, addr string) (net.Conn, error)
	allowed  func(netip.Addr) bool
}

func newDialer(opts Options, allowed func(netip.Addr) bool) dialer {
	d := dialer{resolver: opts.Resolver, connect: opts.Dial, allowed: allowed}
	if d.resolver == nil {
		d.resolver = net.DefaultResolver
	}
	if d.connect == nil {
		d.connect = new(net.Dialer).DialContext
	}
	return d
}

func (d dialer) dial(ctx context.Context, network, hostPort string) (net.Conn, error) {
	// net/http lets a dial outlive its request, so it needs its own deadline.
	deadline := time.Now().Add(timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()

	host, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	addrs, err := d.resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	if err := checkAddresses(host, addrs, d.allowed); err != nil {
		return nil, err
	}
	var failures []error
	for i, addr := range addrs {
		// Share the time, so that one dead address does not hide the others.
		share := max(time.Until(deadline)/time.Duration(len(addrs)-i), time.Second)
		attempt, cancel := context.WithTimeout(ctx, share)
		conn, err := d.connect(attempt, network, net.JoinHostPort(addr.String(), port))
		cancel()
		if err == nil {
			return conn, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

// resolve returns at least one address, or an error.
func (d dialer) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	answers, err := d.resolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	if len(answers) == 0 {
		return nil, fmt.Errorf("%q has no address", host)
	}
	addrs := make([]netip.Addr, len(answers))
	for i, answer := range answers {
		addrs[i] = answer.Unmap() // net.Resolver may give an A record in mapped form
	}
	return addrs, nil
}
