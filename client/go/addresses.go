package restride

import (
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

var (
	hostAndPort = regexp.MustCompile(`^(?:dns:.+|[^/]+):([0-9]+)$`)
	// Leaves out what gRPC would parse as more than a host, such as a URL's query.
	plainHost = regexp.MustCompile(`^(?:dns:(?://[^/?#]*/|/)?)?(?:\[([\w:.]+)]|([\w.-]+)):[0-9]+$`)
)

func splitAddresses(text string) ([]string, error) {
	addresses := strings.Split(text, ",")
	for i := range addresses {
		if addresses[i] = strings.TrimSpace(addresses[i]); !isAddress(addresses[i]) {
			return nil, invalid("the address %q is not HOST:PORT or unix:PATH", addresses[i])
		}
	}
	return addresses, nil
}

// isAddress demands a port, where gRPC would assume 443.
func isAddress(address string) bool {
	if strings.HasPrefix(address, "unix:") {
		return true
	}
	match := hostAndPort.FindStringSubmatch(address)
	if match == nil {
		return false
	}
	_, err := strconv.ParseUint(match[1], 10, 16)
	return err == nil
}

// isLocal tells, without a look-up, whether an address is a Unix socket, localhost or a name below
// it, or a loopback address.
func isLocal(address string) bool {
	if strings.HasPrefix(address, "unix:") {
		return true
	}
	match := plainHost.FindStringSubmatch(address)
	if match == nil {
		return false
	}
	host := strings.ToLower(match[1] + match[2])
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap().IsLoopback()
	}
	return strings.HasSuffix("."+strings.TrimSuffix(host, "."), ".localhost")
}

// firstNotLocal is empty if all are local.
func firstNotLocal(addresses []string) string {
	for _, address := range addresses {
		if !isLocal(address) {
			return address
		}
	}
	return ""
}
