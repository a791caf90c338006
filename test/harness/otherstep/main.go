// Command otherstep is the other function in examples/composition.yaml. The
// sandbox cannot pull function-patch-and-transform, so this does the one thing
// that the example asks of it: it desires each base of its input.
package main

import (
	"context"
	"log"
	"os"

	sdk "github.com/crossplane/function-sdk-go"
	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	"github.com/crossplane/function-sdk-go/response"
)

type function struct {
	fnv1.UnimplementedFunctionRunnerServiceServer
}

func (*function) RunFunction(_ context.Context, req *fnv1.RunFunctionRequest) (*fnv1.RunFunctionResponse, error) {
	rsp := response.To(req, response.DefaultTTL)
	if rsp.Desired == nil {
		rsp.Desired = &fnv1.State{}
	}
	if rsp.Desired.Resources == nil {
		rsp.Desired.Resources = map[string]*fnv1.Resource{}
	}
	for _, template := range req.GetInput().GetFields()["resources"].GetListValue().GetValues() {
		fields := template.GetStructValue().GetFields()
		rsp.Desired.Resources[fields["name"].GetStringValue()] = &fnv1.Resource{Resource: fields["base"].GetStructValue(), Ready: fnv1.Ready_READY_TRUE}
	}
	return rsp, nil
}

func main() {
	log.Fatal(sdk.Serve(&function{},
		sdk.Listen("tcp", os.Getenv("ADDRESS")), sdk.MTLSCertificates(os.Getenv("TLS_SERVER_CERTS_DIR")),
		sdk.WithMetricsServer(os.Getenv("METRICS_BIND_ADDRESS"))))
}
