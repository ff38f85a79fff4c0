# Routes this template's jobs to provisionerd's daemons. Coder's built-in
# provisioners take only jobs without tags: for them, delete this file.

variable "provisioner_tag" {
  description = "The value of the tag \"provisioner\" on the daemons that serve this template. Write none for no tag, at every push."
  type        = string
  default     = "vcluster"

  # At each build, Coder puts the default in the place of an empty value.
  validation {
    condition     = var.provisioner_tag != ""
    error_message = "Write none for no tag."
  }
}

# Coder refuses a map of tags that is not written out, hence the count.
data "coder_workspace_tags" "route" {
  count = var.provisioner_tag == "none" ? 0 : 1
  tags  = { provisioner = var.provisioner_tag }
}
