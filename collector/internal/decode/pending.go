package decode

import (
	"errors"
	"net/url"
)

// Traces is not written yet.
func Traces(Request) (Result, error) { return Result{}, errors.ErrUnsupported }

// Profiles is not written yet.
func Profiles(Request) (Result, error) { return Result{}, errors.ErrUnsupported }

// Pyroscope is not written yet.
func Pyroscope(Request, url.Values, string) (Result, error) { return Result{}, errors.ErrUnsupported }
