package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/crossplane-contrib/provider-coder/cluster/sandbox/kubelet"
)

const podsDir = stateDir + "/pods"

var discard = log.New(io.Discard, "", 0)

// startCluster starts Kubernetes and Crossplane, and has Crossplane install the packages.
func (s *sandbox) startCluster(ctx context.Context) error {
	if err := s.startRegistries(); err != nil {
		return err
	}
	firstVersion := cmp.Or(os.Getenv("FIRST_VERSION"), buildVersion)
	published := make(chan error, 1)
	go func() {
		published <- s.run(ctx, process{log: "install", args: []string{"sandbox-publish", firstVersion}})
	}()

	client, err := s.startKubernetes(ctx)
	if err != nil {
		return err
	}
	if s.tap {
		if err := s.startTap(); err != nil {
			return err
		}
	}
	if err := s.startKubelet(ctx, client); err != nil {
		return err
	}
	if err := s.startCrossplane(ctx, client); err != nil {
		return err
	}
	if err := <-published; err != nil {
		return err
	}
	say("Kubernetes is up, and Crossplane is installing the packages")
	if err := s.run(ctx, process{log: "install", args: []string{"sandbox-install", firstVersion}}); err != nil {
		return err
	}
	// A release that had no exchange service starts without one.
	if firstVersion == buildVersion {
		if err := s.run(ctx, process{log: "install", args: []string{"sandbox-exchange", buildVersion}}); err != nil {
			return err
		}
	}
	// The collector looks for new kinds only every 30 seconds. Started last, it knows ours at once.
	return s.startControllers(ctx, "garbage-collector", "garbagecollector")
}

func (s *sandbox) startKubelet(ctx context.Context, client kubernetes.Interface) error {
	file, err := os.Create(s.logPath("kubelet"))
	if err != nil {
		return fmt.Errorf("cannot open the log of the kubelet: %w", err)
	}
	// client-go would otherwise write into the command's output.
	klog.LogToStderr(false)
	klog.SetOutput(file)

	return kubelet.Start(context.WithoutCancel(ctx), client, kubelet.Config{
		Registries:      []string{registryAddress, privateRegistryAddress},
		Function:        registryPath + "-function-coder." + crossplaneNamespace,
		APIServerPort:   s.clientPort(),
		ProviderMetrics: providerMetricsAddr,
		Exchange:        exchangeAddress,
		HostsFile:       hostsFile,
		Dir:             podsDir,
		LogDir:          s.dir,
		Env:             strings.Fields(os.Getenv("POD_ENV")),
		Rootless:        rootless(),
		Log:             log.New(file, "", log.Ltime|log.Lmicroseconds),
	})
}

// clientPort is where Crossplane and the packages find the API server.
func (s *sandbox) clientPort() string {
	if s.tap {
		return tapPort
	}
	return apiServerPort
}
