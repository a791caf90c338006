# A template that needs no Terraform provider. Replace it with your own template.
resource "terraform_data" "workspace" {
  input = "Hello from a workspace"
}
