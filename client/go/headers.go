package restride

import (
	"context"
	"regexp"
	"strings"

	"google.golang.org/grpc/metadata"
)

const (
	reasonKey    = "restride-reason"
	requestIDKey = "x-request-id"
	tokenKey     = "authorization"
)

var (
	headerName  = regexp.MustCompile(`^[a-z0-9_.-]+$`)
	headerValue = regexp.MustCompile(`^[ -~]*$`)
)

// checkHeaders refuses a token in the clear, and what gRPC would fail as Internal, which is
// retried. It shows no value, because one may be a secret.
func (c *Client) checkHeaders(headers metadata.MD) error {
	if c.exposedAddress != "" && len(headers[tokenKey]) > 0 {
		return invalid("the token would travel in the clear to %q, which is not local; "+
			"set TLS, or AllowPlaintextToken if something else encrypts the connection", c.exposedAddress)
	}
	for name, values := range headers {
		if !headerName.MatchString(name) {
			return invalid("the header name %q must be letters, digits, '-', '_' and '.'", name)
		}
		if !strings.HasSuffix(name, "-bin") && !headerValue.MatchString(strings.Join(values, "")) {
			return invalid("the value of the header %q must be printable ASCII", name)
		}
	}
	return nil
}

// headersFor returns the client's headers, overridden by the context's.
func (c *Client) headersFor(ctx context.Context) (metadata.MD, error) {
	own, _ := metadata.FromOutgoingContext(ctx)
	headers := c.headers()
	for name, values := range own {
		headers[name] = values
	}
	return headers, c.checkHeaders(own)
}

// firstValue returns the value in the first of some sets of headers that has one.
func firstValue(name string, sets ...metadata.MD) string {
	for _, set := range sets {
		if values := set[name]; len(values) > 0 {
			return values[0]
		}
	}
	return ""
}
