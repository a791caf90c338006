package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"
)

const kustomizationFile = "kustomization.yaml"

// writeKustomizations fills in the folders install, upgrade and exchange of source, and writes them to output.
func (r release) writeKustomizations(source, output string) error {
	names, err := r.packageNames()
	if err != nil {
		return err
	}
	var addToInstall, addToUpgrade []string
	if r.pullSecret != "" {
		addToInstall = append(addToInstall, filepath.Join(source, "install/pull-secret.yaml"))
	}
	dependencies := filepath.Join(source, "upgrade/dependencies.yaml")
	if names.byCrossplane {
		addToUpgrade = append(addToUpgrade, dependencies)
	} else {
		addToInstall = append(addToInstall, dependencies)
	}

	if err := r.writeKustomization(filepath.Join(source, "install"), filepath.Join(output, "install"), addToInstall); err != nil {
		return err
	}
	if err := r.writeKustomization(filepath.Join(source, "upgrade"), filepath.Join(output, "upgrade"), addToUpgrade); err != nil {
		return err
	}
	return r.writeFolder(filepath.Join(source, exchange), filepath.Join(output, exchange))
}

// writeFolder copies a whole folder, with the comments that tell its user what to edit.
func (r release) writeFolder(from, to string) error {
	files, err := filepath.Glob(filepath.Join(from, "*.yaml"))
	if err != nil {
		return fmt.Errorf("cannot list %s: %w", from, err)
	}
	if err := r.stampFiles(files, to); err != nil {
		return err
	}
	fmt.Println("Wrote", to)
	return nil
}

// A kustomization has the fields that ours use.
type kustomization struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Resources  []string `json:"resources"`
}

// writeKustomization copies a kustomization with the files that it lists, and adds further files to it.
func (r release) writeKustomization(from, to string, further []string) error {
	text, err := os.ReadFile(filepath.Join(from, kustomizationFile))
	if err != nil {
		return fmt.Errorf("cannot read a kustomization: %w", err)
	}
	var k kustomization
	if err := yaml.UnmarshalStrict(text, &k); err != nil {
		return fmt.Errorf("cannot parse the kustomization in %s: %w", from, err)
	}
	var files []string
	for _, resource := range k.Resources {
		if !strings.HasPrefix(resource, "../") {
			files = append(files, filepath.Join(from, resource))
		}
	}
	for _, file := range further {
		files = append(files, file)
		k.Resources = append(k.Resources, filepath.Base(file))
	}

	if err := r.stampFiles(files, to); err != nil {
		return err
	}
	if text, err = yaml.Marshal(k); err != nil {
		return fmt.Errorf("cannot encode a kustomization: %w", err)
	}
	if err := os.WriteFile(filepath.Join(to, kustomizationFile), text, 0o644); err != nil {
		return fmt.Errorf("cannot write a kustomization: %w", err)
	}
	fmt.Println("Wrote", to)
	return nil
}

// stampFiles copies files into a folder with their placeholders filled in.
func (r release) stampFiles(files []string, folder string) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return fmt.Errorf("cannot create the output folder: %w", err)
	}
	for _, file := range files {
		text, err := r.stamp(file)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(folder, filepath.Base(file)), []byte(text), 0o644); err != nil {
			return fmt.Errorf("cannot write a manifest: %w", err)
		}
	}
	return nil
}
