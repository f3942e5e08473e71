<?xml version="1.0" encoding="UTF-8"?>
<web-app xmlns="https://jakarta.ee/xml/ns/jakartaee" version="6.0">
  <request-character-encoding>GBK</request-character-encoding>
  <servlet>
    <servlet-name>shop</servlet-name>
    <jsp-file>/WEB-INF/shop.jsp</jsp-file>
    <multipart-config/>
  </servlet>
  <servlet-mapping>
    <servlet-name>shop</servlet-name>
    <url-pattern>/cart</url-pattern>
    <url-pattern>/order</url-pattern>
    <url-pattern>/upload</url-pattern>
  </servlet-mapping>
</web-app>
