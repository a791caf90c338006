package coderdb

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/rds/auth"
	"github.com/aws/smithy-go"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// withLoginToken returns the connection with a password for one login to a host, if it uses RDS IAM.
// Such a token is signed here, with no request, and matters only while the session is being opened.
func (c *Client) withLoginToken(ctx context.Context, conn coder.Connection, host coder.Host) (coder.Connection, error) {
	if conn.AWSRegion == "" {
		return conn, nil
	}
	credentials, err := c.awsCredentials(ctx, conn.AWSRegion)
	if err != nil {
		return conn, noAWSCredentials(conn, err)
	}
	token, err := auth.BuildAuthToken(ctx, net.JoinHostPort(host.Name, strconv.Itoa(int(host.Port))), conn.AWSRegion, conn.User, credentials)
	if err != nil {
		return conn, noAWSCredentials(conn, err)
	}
	conn.Password = []byte(token)
	return conn, nil
}

// awsCredentials returns AWS's usual chain. It is kept, since it caches the credentials and renews them.
func (c *Client) awsCredentials(ctx context.Context, region string) (aws.CredentialsProvider, error) {
	if kept, ok := c.awsByRegion.Load(region); ok {
		return kept.(aws.CredentialsProvider), nil //nolint:forcetypeassert // The map has one type.
	}
	loaded, err := config.LoadDefaultConfig(ctx, config.WithDefaultRegion(region))
	if err != nil {
		return nil, err
	}
	c.awsByRegion.Store(region, loaded.Credentials)
	return loaded.Credentials, nil
}

// noAWSCredentials shows only the code of AWS's answer. The rest changes with every attempt.
func noAWSCredentials(conn coder.Connection, err error) *problem.Problem {
	cause := "it has found none"
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		cause = fmt.Sprintf("AWS answers %.64s", refusal.ErrorCode())
	}
	return problem.New(problem.NoAWSCredentials,
		"the provider's pod needs AWS credentials to log in at %s, and %s; give its service account an IAM role that trusts it, and restart the pod", conn, cause)
}

func iamLoginRefused(conn coder.Connection, said string) *problem.Problem {
	return problem.New(problem.IAMLoginRefused,
		"the database at %s refused the login through IAM: %s; allow the pod's IAM role rds-db:connect as %q, grant that database role rds_iam, and check that the region is %s",
		conn, said, conn.User, conn.AWSRegion)
}
