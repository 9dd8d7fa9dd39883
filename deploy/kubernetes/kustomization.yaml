apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sandcell
resources:
  - namespace.yaml
  - deployment.yaml
  - service.yaml
  - network-policy.yaml
  - disruption-budget.yaml
images:
  - name: sandcell
    newName: sandcell # where you pushed the image
    newTag: latest
secretGenerator:
  - name: sandcell-keys
    files:
      - keys.json
    options:
      # Servers follow the file. A new name would replace the pods, and end every session.
      disableNameSuffixHash: true
