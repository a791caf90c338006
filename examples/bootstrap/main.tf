# A template that needs no Terraform provider. Put your own in its place.
resource "terraform_data" "workspace" {
  input = "Hello from a workspace"
}
