# Fill these in, or make the Secret some other way. Servers refuse to start with them as they are.
apiVersion: v1
kind: Secret
metadata: {name: phrasebar}
stringData:
  redis-url: redis://:PASSWORD@redis:6379
  keys: replace-me
  writer-keys: replace-me
  tokens: replace-me
  tls.crt: replace-me
  tls.key: replace-me
