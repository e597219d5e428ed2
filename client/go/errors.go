package restride

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Error is a failed call, or a request that the client refused to send. Find it with errors.As.
type Error struct {
	Code codes.Code
	// Reason is stable, such as "FILE_NOT_FOUND". It is empty for a failure of the transport or a
	// proxy, a deadline, a cancellation, or a reply that makes no sense.
	Reason string
	// RequestID finds the call in the server's log. It is empty if neither side gave one.
	RequestID string
	// Message is for people.
	Message string
}

func (e *Error) Error() string {
	text := "restride: " + e.Code.String()
	if e.Reason != "" {
		text += " (" + e.Reason + ")"
	}
	text += ": " + e.Message
	if e.RequestID != "" {
		text += " [request " + e.RequestID + "]"
	}
	return text
}

// GRPCStatus lets status.Code and status.FromError read the error.
func (e *Error) GRPCStatus() *status.Status {
	return status.New(e.Code, e.Message)
}

// Is matches context.Canceled and context.DeadlineExceeded with the codes of the same names.
func (e *Error) Is(target error) bool {
	return target == context.Canceled && e.Code == codes.Canceled ||
		target == context.DeadlineExceeded && e.Code == codes.DeadlineExceeded
}

func newError(code codes.Code, reason, format string, args ...any) *Error {
	return &Error{Code: code, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error {
	return newError(codes.InvalidArgument, "INVALID_REQUEST", format, args...)
}

func sizeMismatch(format string, args ...any) error {
	return newError(codes.InvalidArgument, "SIZE_MISMATCH", format, args...)
}

func dataLoss(format string, args ...any) error {
	return newError(codes.DataLoss, "", format, args...)
}
