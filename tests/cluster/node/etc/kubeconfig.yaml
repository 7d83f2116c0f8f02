apiVersion: v1
kind: Config
current-context: test
contexts: [{ name: test, context: { cluster: test, user: node } }]
users: [{ name: node, user: { token: "token-of-system:node:node-NODE" } }]
clusters:
  - name: test
    cluster: { server: "https://10.200.0.1", certificate-authority: /etc/kubernetes/cluster.pem }
